"""The build track: a learner's own agent, judged from outside by the rules of the audit."""

import sys

# httpx loads its own command line if it can, which would take a tenth of a check's time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

from nanocore.workbook.course.track.judging import holds  # noqa: E402
from nanocore.workbook.course.track.stages import keeps_stages  # noqa: E402

__all__ = ["holds", "keeps_stages"]
