"""The runtimes that your tests are run on. Reading this spoils the exercise."""

from dataclasses import replace
from enum import Enum, auto

from nanocore import AgentLoop, AssistantMessage, ToolMessage, UserMessage, log
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.session.checkpoint import INTERRUPTED_REPLY, Checkpoint
from nanocore.session.records import DamagedLine
from nanocore.session.session import Session

OTHER_WORDS = {INTERRUPTED_RESULT: "Error: outcome unknown.", INTERRUPTED_REPLY: "(Cut short.)"}


class Quirk(Enum):
    NONE = auto()
    OTHER_WORDS = auto()  # Harmless. All that follow are faults.
    STORES_NOTHING = auto()
    LATE_QUESTION = auto()
    LATE_ANSWER = auto()
    LAST_ROUND_ONLY = auto()
    WHOLE_ROUNDS_ONLY = auto()
    CALLS_LEFT_OPEN = auto()
    RESTORES_AGAIN = auto()
    STOP_DISCARDS = auto()
    DAMAGE_ERASES = auto()


def subject(quirk: Quirk) -> type[AgentLoop]:
    """All subjects have the same bases, methods and attributes. Only what they do differs."""

    class Subject(AgentLoop):
        async def _state_restore(self, ctx):
            session = self.sessions.get_or_create(ctx.session_key)
            if quirk is Quirk.DAMAGE_ERASES and DamagedLine in map(type, session.records):
                session.path.unlink()
            return await super()._state_restore(ctx)

        async def _run_state(self, ctx):
            event = await super()._run_state(ctx)
            if quirk is Quirk.STORES_NOTHING:
                ctx.session.path.unlink(missing_ok=True)
                ctx.session = self.sessions.get_or_create(ctx.session_key)
            return event

        async def _state_build(self, ctx):
            if quirk is not Quirk.LATE_QUESTION:
                return await super()._state_build(ctx)
            path, size = ctx.session.path, ctx.session.size
            with log.with_logger(log.discard, self._clock):
                event = await super()._state_build(ctx)
                Checkpoint(ctx.session).clear()
            path.write_bytes(path.read_bytes()[:size])
            ctx.session = self.sessions.get_or_create(ctx.session_key)
            return event

        def _run_spec(self, ctx):
            return replace(super()._run_spec(ctx), checkpoint=_keeper(quirk, self, ctx))

        def _keep_finished_work(self, ctx):
            if quirk is Quirk.STOP_DISCARDS and ctx.session:
                Checkpoint(ctx.session).clear()
            super()._keep_finished_work(ctx)

        def _recover(self, session):
            checkpoint = Checkpoint(session)
            if checkpoint.exists():
                _restore_in_own_way(quirk, self, session, checkpoint)
            if quirk is not Quirk.RESTORES_AGAIN:
                super()._recover(session)

    return Subject


def _keeper(quirk, agent, ctx):
    """What the runner calls to put a message in the checkpoint."""
    checkpoint, seen = Checkpoint(ctx.session), []

    def keep(message):
        seen.append(message)
        asks = isinstance(message, AssistantMessage) and message.tool_calls
        if quirk is Quirk.LATE_QUESTION and len(seen) == 1:
            checkpoint.begin(question := UserMessage(ctx.msg.content))
            agent.sessions.save(ctx.session, [question])
        if quirk is Quirk.LATE_ANSWER and isinstance(message, AssistantMessage) and not asks:
            return
        if quirk is Quirk.LAST_ROUND_ONLY and asks:
            opening = checkpoint.path.read_bytes().splitlines(keepends=True)[:2]
            checkpoint.path.write_bytes(b"".join(opening))
        if quirk is Quirk.WHOLE_ROUNDS_ONLY and isinstance(message, ToolMessage):
            start = max(i for i, m in enumerate(seen) if isinstance(m, AssistantMessage))
            if len(results := seen[start + 1 :]) == len(seen[start].tool_calls):
                for result in results:
                    checkpoint.add(result)
            return
        checkpoint.add(message)

    return keep


def _restore_in_own_way(quirk, agent, session, checkpoint):
    match quirk:
        case Quirk.OTHER_WORDS:
            turn = checkpoint.unsaved()
            turn = [replace(m, content=OTHER_WORDS.get(m.content, m.content)) for m in turn]
            agent.sessions.save_metadata(session, {"recovered": True})
        case Quirk.CALLS_LEFT_OPEN:
            turn = [m for m in checkpoint.unsaved() if m.content != INTERRUPTED_RESULT]
        case Quirk.RESTORES_AGAIN:
            turn = Checkpoint(Session(session.key, session.path)).unsaved()[1:]
        case _:
            return
    if turn:
        agent.sessions.save(session, turn)
    if quirk is not Quirk.RESTORES_AGAIN:
        checkpoint.clear()
    if quirk is not Quirk.OTHER_WORDS:  # Or a missing entry would give the fault away.
        report = f"Restored {len(turn)} message(s) of an unfinished turn"
        log.warn("nanocore.checkpoint.restored", report, messages=len(turn))
