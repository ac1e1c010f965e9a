"""The exercise harness. Authors start at `kit`; a grader starts at `checking.process`."""

from nanocore.workbook.course.learning.notebook import check, hint

__all__ = ["check", "hint"]
