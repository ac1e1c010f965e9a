from nanocore.bus import runtime_events
from nanocore.bus.events import InboundMessage, ProgressMessage


def foresee(way, text, fails_in):
    if (way, text) in {("bus", "/stop"), ("bus", "/status")}:
        return "", "answer", 0
    if text in {"/help", "/stop", "/status"}:
        failed = fails_in in ("COMPACT", "COMMAND")
        ran, stored = False, 0 if failed else 2
    else:
        failed, ran = bool(fails_in), fails_in in (None, "SAVE", "RESPOND")
        stored = {None: 2, "RESPOND": 2, "SAVE": 1, "RUN": 1}.get(fails_in, 0)
    events = f"SessionTurnStarted {'running' * ran} {'TurnCompleted' * (way == 'bus')} idle"
    return events, {"bus": "apology", "direct": "exception"}[way] if failed else "answer", stored


def predict_events(*message):
    return foresee(*message)[0].split()


def predict_ending(*message):
    return foresee(*message)[1]


def predict_stored(*message):
    return ("user", "assistant")[: foresee(*message)[2]]


def watch(agent, session_key):
    async def subscriber(event):
        match event:
            case runtime_events.RuntimeModelChanged():
                pass
            case _ if event.session_key != session_key:
                pass
            case runtime_events.TurnRunStatusChanged(status=status):
                names.append(status)
            case _:
                names.append(event.__class__.__name__)

    names = []
    agent.runtime_events.subscribe(subscriber)
    return names


async def ask(bus, channel, chat_id, text):
    bus.inbound.put_nowait(InboundMessage(channel, "me", chat_id, text, wants_stream=True))
    replies = {}
    while (channel, chat_id) not in replies:
        if type(message := await bus.outbound.get()) is not ProgressMessage:
            replies[message.channel, message.chat_id] = message.content
    return replies[channel, chat_id]
