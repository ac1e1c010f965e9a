"""Views of evidence. Each draws itself in a notebook, and `print` shows it in a terminal."""

from nanocore.record.views.bars import bars, trace
from nanocore.record.views.conversation import checkpoint, messages, session, session_file
from nanocore.record.views.requests import requests
from nanocore.record.views.timeline import overview, timeline
from nanocore.record.views.view import View, side_by_side, stack, table
from nanocore.workbook.lab.draw.live import calls, context, log, page
from nanocore.workbook.lab.draw.source import source

__all__ = [
    "View",
    "bars",
    "calls",
    "checkpoint",
    "context",
    "log",
    "messages",
    "overview",
    "page",
    "requests",
    "session",
    "session_file",
    "side_by_side",
    "source",
    "stack",
    "table",
    "timeline",
    "trace",
]
