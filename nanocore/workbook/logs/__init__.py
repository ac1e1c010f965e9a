"""Reading a structured log. Each query takes any entries: a `LogFile`'s or a `ViewLogger`'s."""

from nanocore.workbook.logs.query import Said, select, totals, transcript
from nanocore.workbook.logs.reading import LogError, LogFile
from nanocore.workbook.logs.viewer import Viewer

__all__ = ["LogError", "LogFile", "Said", "Viewer", "select", "totals", "transcript"]
