"""The turns that the bus path has in flight: one task for each busy session."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Coroutine
from typing import Any

from nanocore import log
from nanocore.agent.turn import TurnContext
from nanocore.bus.events import InboundMessage, OutboundMessage, reply_to
from nanocore.bus.queue import MessageBus

MESSAGES_PER_INJECTION = 3
MAX_CLEAN_UP_S = 60
GIVEN_BACK = "This was stopped before it could be stored, and will not be answered:\n\n"


class TurnsInFlight:
    def __init__(self, bus: MessageBus) -> None:
        self._bus = bus
        self._turns: dict[str, tuple[TurnContext, asyncio.Task[None]]] = {}
        # A session's running command, and the messages that came after it.
        self._commands: dict[str, tuple[list[InboundMessage], asyncio.Task[None]]] = {}

    def __contains__(self, session_key: str) -> bool:
        return session_key in self._turns

    async def start(self, ctx: TurnContext, work: Coroutine[Any, Any, None]) -> None:
        self._turns[ctx.session_key] = ctx, asyncio.create_task(self._track(ctx, work))
        # Let it begin. A task that is cancelled before its first step runs no `finally`.
        await asyncio.sleep(0)

    async def start_command(self, msg: InboundMessage, answer: Awaitable[OutboundMessage]) -> None:
        """Give a command a task too, since `/stop` takes as long as a tool takes to clean up."""

        async def send_answer() -> None:
            try:
                await self._bus.publish_outbound(await answer)
            finally:
                self._bus.put_back(self._commands.pop(msg.session_key)[0])

        self._commands[msg.session_key] = [], asyncio.create_task(send_answer())
        await asyncio.sleep(0)

    def hold(self, msg: InboundMessage) -> bool:
        """Keep a message until its session's command is answered. Say if there is one."""
        if command := self._commands.get(msg.session_key):
            command[0].append(msg)
        return bool(command)

    def inject(self, msg: InboundMessage) -> None:
        """Leave a message where its session's running turn will look for it."""
        ctx, _ = self._turns[msg.session_key]
        ctx.pending.append(msg)
        report = f"Message for busy session {msg.session_key} will join its turn"
        with log.with_context("nanocore.session.key", msg.session_key):
            log.info("nanocore.message.queued", report, content=msg.content)

    async def stop(self, session_key: str) -> bool:
        """Cancel a session's turn and wait until it has cleaned up. Say if there was one."""
        if session_key not in self._turns:
            return False
        _, task = self._turns[session_key]
        while task.cancel():  # Again, if a tool ignores it or never finishes cleaning up.
            await asyncio.wait([task], timeout=MAX_CLEAN_UP_S)
        return True

    async def stop_all(self) -> None:
        """Stop every turn, and give back the messages that nothing will now take off the bus."""
        unread = self._bus.take_inbound()
        for held, _ in self._commands.values():
            unread[:0], held[:] = held, []
        commands = [task for _, task in self._commands.values()]
        await asyncio.gather(*map(self.stop, list(self._turns)), *commands)
        await self._give_back(unread + self._bus.take_inbound())

    async def _track(self, ctx: TurnContext, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except asyncio.CancelledError:
            unkept = [] if ctx.question_kept or ctx.outbound else [ctx.msg]
            await self._give_back([*unkept, *ctx.pending])
            ctx.pending.clear()
            raise
        finally:
            del self._turns[ctx.session_key]
            self._bus.put_back(ctx.pending)  # What came too late to join starts the next turn.

    async def _give_back(self, messages: list[InboundMessage]) -> None:
        for msg in messages:
            await self._bus.publish_outbound(reply_to(msg, GIVEN_BACK + msg.content, failed=True))


def take_injection(pending: deque[InboundMessage]) -> str:
    """Take the next few waiting messages, as one text."""
    taken = [pending.popleft() for _ in range(min(len(pending), MESSAGES_PER_INJECTION))]
    return "\n\n".join(msg.content for msg in taken if msg.content.strip())
