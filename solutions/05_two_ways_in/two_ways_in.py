"""Exercise 05: two ways in."""

from nanocore import AgentLoop
from nanocore.bus.events import InboundMessage, OutboundMessage
from nanocore.bus.queue import MessageBus
from nanocore.bus.runtime_events import RuntimeEvent, TurnRunStatusChanged

STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
URGENT = ("/status", "/stop")
COMMANDS = ("/help", *URGENT)

# Predict


def route(way: str, text: str) -> list[str]:
    """The states that a message passes through if nothing fails."""
    if way == "bus" and text in URGENT:
        return []
    return STATES[:3] if text in COMMANDS else STATES


def handled(way: str, text: str, fails_in: str | None) -> list[str]:
    """The states whose handlers run."""
    states = route(way, text)
    return states[: states.index(fails_in)] if fails_in in states else states


def predict_events(way: str, text: str, fails_in: str | None) -> list[str]:
    states = handled(way, text, fails_in)
    if not states:
        return []
    events = ["SessionTurnStarted"]
    if "RUN" in states:
        events.append("running")
    if way == "bus":
        events.append("TurnCompleted")
    return [*events, "idle"]


def predict_ending(way: str, text: str, fails_in: str | None) -> str:
    if fails_in not in route(way, text):
        return "answer"
    return "apology" if way == "bus" else "exception"


def predict_stored(way: str, text: str, fails_in: str | None) -> list[str]:
    states = handled(way, text, fails_in)
    if text in COMMANDS:
        return ["user", "assistant"] if "COMMAND" in states else []
    return [role for state, role in (("BUILD", "user"), ("SAVE", "assistant")) if state in states]


# Observe


def watch(agent: AgentLoop, session_key: str) -> list[str]:
    seen: list[str] = []

    def note(event: RuntimeEvent) -> None:
        if getattr(event, "session_key", None) == session_key:
            is_status = isinstance(event, TurnRunStatusChanged)
            seen.append(event.status if is_status else type(event).__name__)

    agent.runtime_events.subscribe(note)
    return seen


async def ask(bus: MessageBus, channel: str, chat_id: str, text: str) -> str:
    await bus.publish_inbound(InboundMessage(channel, "user", chat_id, text))
    while True:
        sent = await bus.consume_outbound()
        if isinstance(sent, OutboundMessage) and (sent.channel, sent.chat_id) == (channel, chat_id):
            return sent.content
