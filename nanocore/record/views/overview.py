"""The overview of a run."""

from nanocore.record import Recorded
from nanocore.record.views.conversation import session
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import View, stack


def overview(evidence: Recorded) -> View:
    """The timeline, and then each session's file."""
    disk = evidence.record.disk
    return stack(timeline(evidence), *(session(disk, key) for key in disk.session_files))
