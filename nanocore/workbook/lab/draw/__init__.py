"""Views of evidence. Each draws itself in a notebook, and `print` shows it in a terminal."""

from nanocore.workbook.lab.draw.conversation import checkpoint, messages, session, session_file
from nanocore.workbook.lab.draw.report import overview, page
from nanocore.workbook.lab.draw.source import source
from nanocore.workbook.lab.draw.timeline import timeline
from nanocore.workbook.lab.draw.turn import bars, calls, context, log, trace
from nanocore.workbook.lab.draw.view import View, side_by_side, stack, table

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
    "session",
    "session_file",
    "side_by_side",
    "source",
    "stack",
    "table",
    "timeline",
    "trace",
]
