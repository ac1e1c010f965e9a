"""The structured log. A call site says what happened; the destination decides where it goes."""

from nanocore.log.destinations import JsonlLogger, TeeLogger, ViewLogger, discard
from nanocore.log.entry import Entry, Logger
from nanocore.log.scope import error, info, log, log_fields, warn, with_context, with_logger

__all__ = [
    "Entry",
    "JsonlLogger",
    "Logger",
    "TeeLogger",
    "ViewLogger",
    "discard",
    "error",
    "info",
    "log",
    "log_fields",
    "warn",
    "with_context",
    "with_logger",
]
