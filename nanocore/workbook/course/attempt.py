"""The path by which the checks of version 1.0 import `current`."""

from nanocore.workbook.course.kit.attempt import current

__all__ = ["current"]
