"""The record of a run: plain data, whoever produced it. `file` stores one, and `views` draw it."""

from nanocore.record.disk import Disk
from nanocore.record.moments import (
    Crashed,
    Event,
    Failure,
    Files,
    Moment,
    Note,
    Outcome,
    Received,
    Request,
    Response,
    Sent,
    StateEnd,
    StateStart,
    ToolEnd,
    ToolStart,
    Write,
)
from nanocore.record.record import Record, Recorded
from nanocore.record.recorder import Place, Recorder

__all__ = [
    "Crashed",
    "Disk",
    "Event",
    "Failure",
    "Files",
    "Moment",
    "Note",
    "Outcome",
    "Place",
    "Received",
    "Record",
    "Recorded",
    "Recorder",
    "Request",
    "Response",
    "Sent",
    "StateEnd",
    "StateStart",
    "ToolEnd",
    "ToolStart",
    "Write",
]
