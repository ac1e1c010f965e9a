"""Incidents: a complaint, the evidence of a day's chats, and a runtime with one hidden fault.

A case is made (`case`) by playing `episodes` on a runtime with one of the `parts`. The `promises`
judge its record, and so give the truth by which an answer is marked (`answer`).
"""

from nanocore.workbook.course.incidents.folder import Incident

__all__ = ["Incident"]
