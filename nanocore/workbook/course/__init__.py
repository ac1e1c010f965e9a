"""The exercise harness. Authors start at `kit`; a grader starts at `running`."""

from nanocore.workbook.course.notebook import check

__all__ = ["check"]
