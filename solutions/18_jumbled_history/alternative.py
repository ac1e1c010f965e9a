from nanocore import AgentLoop
from nanocore.bus.events import OutboundMessage
from nanocore.workbook import lab


def first_out_of_place(entries):
    def turns(some, session):
        return {
            entry.scope("nanocore.turn.id")
            for entry in some
            if entry.event == "nanocore.message.stored"
            and entry.scope("nanocore.session.key") == session
        }

    for index, entry in enumerate(entries):
        if entry.event == "nanocore.message.stored":
            session = entry.scope("nanocore.session.key")
            around = turns(entries[:index], session) & turns(entries[index:], session)
            if around - {entry.scope("nanocore.turn.id")}:
                return index
    return None


async def test_the_model_sees_the_earlier_answer(loop_class):
    scenario = lab.Scenario(
        path="bus",
        model=[lab.Reply("Slow answer", seconds=5), "Noted"],
        steps=[lab.Send("Hi", "a:b", wait=False), lab.Do(lambda agent: agent.remind("a:b", "Tea"))],
    )
    reminder = lab.run(scenario, agent=loop_class).turns[1]
    assert "Slow answer" in [message.content for message in reminder.requests[0].messages]


class ReminderLoop(AgentLoop):
    async def remind(self, session_key, text):
        reply = await self.process_direct(text, session_key)
        await self.bus.publish_outbound(OutboundMessage(*session_key.split(":", 1), reply.content))
