"""Writing entries. The destination and the scopes travel with the asyncio task.

Both live in context variables, and a new task starts with a copy of its creator's. So an entry
written inside a tool lands under that session, turn and call, though nobody passed them in.
"""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from nanocore.clock import SYSTEM_CLOCK, Clock
from nanocore.log.destinations import discard
from nanocore.log.entry import Entry, Logger, deliver
from nanocore.security.secrets import redact
from nanocore.security.terminal import printable

MAX_FIELD_DEPTH = 32

_UNSET = (discard, SYSTEM_CLOCK)
_logger: ContextVar[tuple[Logger, Clock]] = ContextVar("logger", default=_UNSET)
_scopes: ContextVar[tuple[str, ...]] = ContextVar("scopes", default=())


@contextmanager
def with_logger(logger: Logger, clock: Clock = SYSTEM_CLOCK) -> Iterator[None]:
    """Send this block's entries to `logger`. Whoever made the logger closes it."""
    token = _logger.set((logger, clock))
    try:
        yield
    finally:
        _logger.reset(token)


@contextmanager
def with_context(name: str, value: object) -> Iterator[None]:
    """Add the scope `name=value` to this block's entries."""
    token = _scopes.set((*_scopes.get(), f"{name}={_text(value)}"))
    try:
        yield
    finally:
        _scopes.reset(token)


def log_fields(event: str, fields: Mapping[str, Any]) -> None:
    """Write one entry. Use this form when the field names are not known in advance."""
    logger, clock = _logger.get()
    if logger is not discard:
        deliver(logger, Entry(clock.now(), event, plain(fields), _scopes.get()))


def log(event: str, /, **fields: Any) -> None:
    """Write an entry that is meant for queries."""
    log_fields(event, fields)


def info(event: str, message: str, /, **fields: Any) -> None:
    """Write an entry with a sentence for people, which the narrative will tell."""
    log_fields(event, {"level": "info", "message": message, **fields})


def warn(event: str, message: str, /, **fields: Any) -> None:
    """Like `info`, for something that went wrong and was got over."""
    log_fields(event, {"level": "warning", "message": message, **fields})


def error(event: str, message: str, /, **fields: Any) -> None:
    """Like `info`, for something that failed. With no destination, stderr is told instead."""
    if _logger.get() is _UNSET:
        print(f"nanocore: {printable(message)}", file=sys.stderr)
    log_fields(event, {"level": "error", "message": message, **fields})


def plain(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Copy a value as plain data with no secrets, so the caller's later changes do not show."""
    if isinstance(value, str):
        return redact(value) if value.isascii() else _text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)  # JSON has no NaN or infinity.
    if len(parents) == MAX_FIELD_DEPTH or id(value) in parents:
        return "[nested too deeply]"
    parents = (*parents, id(value))
    if isinstance(value, (dict, Mapping)):  # dict comes first, as it is far quicker to test for.
        return {_text(key): plain(item, parents) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, parents) for item in value]
    return _text(value)


def _text(value: object) -> str:
    try:
        text = redact(str(value))
    except Exception:  # Describing a thing must not fail the code that is being described.
        return f"[unprintable {type(value).__name__}]"
    # Half an emoji has no UTF-8 form, and would trip up any destination that writes it.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
