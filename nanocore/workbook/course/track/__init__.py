"""The build track: a learner's own agent, judged from outside. Its checks import from here."""

# ruff: noqa: E402
import sys

# httpx loads its own command line if it can, which would take a tenth of a check's time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

from nanocore.audit.properties.text import text_of as text_of
from nanocore.audit.rules.model import Topic as Topic
from nanocore.audit.rules.model import code_word as code_word
from nanocore.audit.rules.trial import Unmet as Unmet
from nanocore.audit.rules.trial import mentions as mentions
from nanocore.audit.staging.model import WireReply as WireReply
from nanocore.workbook.course.track.judging import holds as holds
from nanocore.workbook.course.track.judging import play as play
from nanocore.workbook.course.track.rules import answered as answered
from nanocore.workbook.course.track.rules import failed as failed
from nanocore.workbook.course.track.stages import keeps_stages as keeps_stages
from nanocore.workbook.course.track.stages import new_part as new_part
