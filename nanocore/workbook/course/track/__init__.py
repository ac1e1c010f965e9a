"""The build track: a learner's own agent, judged from outside by the rules of the audit."""

from nanocore.workbook.course.track.judging import holds
from nanocore.workbook.course.track.stages import keeps_stages

__all__ = ["holds", "keeps_stages"]
