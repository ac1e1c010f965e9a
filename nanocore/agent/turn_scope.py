"""What surrounds a turn: its log scopes, its first and last entries, and `current_turn`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nanocore import log
from nanocore.agent.turn import TurnContext
from nanocore.clock import Clock, ms_since
from nanocore.security.secrets import redact

# Lets a tool find the turn that called it. Each asyncio task has its own value.
current_turn: ContextVar[TurnContext] = ContextVar("current_turn")


@contextmanager
def turn_scope(ctx: TurnContext, clock: Clock) -> Iterator[None]:
    msg, key, outcome = ctx.msg, ctx.session_key, "finished"
    with (
        log.with_context("nanocore.session.key", key),
        log.with_context("nanocore.turn.id", ctx.turn_id),
    ):
        preview = redact(msg.content)[:80]  # In this order, or half a key could be left.
        report = f"Processing message from {msg.channel}:{msg.sender_id}: {preview}"
        log.info("nanocore.turn.started", report, content=msg.content)
        token = current_turn.set(ctx)
        try:
            yield
        except asyncio.CancelledError:
            outcome = "cancelled"
            log.info("nanocore.turn.cancelled", f"Task cancelled for session {key}")
            raise
        except Exception as failure:
            outcome = "raised"
            report = f"Error processing message for session {key}: {failure!r}"
            log.error("nanocore.turn.failed", report, state=ctx.state.name)
            raise
        finally:
            current_turn.reset(token)
            log.info(
                "nanocore.turn.finished",
                f"Turn {outcome} at {ctx.state.name}",
                outcome=outcome,
                stop_reason=ctx.stop_reason,
                duration_ms=ms_since(clock, ctx.started),
            )
