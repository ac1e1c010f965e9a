"""Several views together: the overview of a run, and all of it as one page."""

from nanocore.record import Recorded
from nanocore.record.views.conversation import session
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import View, escape, stack

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.4 system-ui, sans-serif; margin: 2em; }}
summary {{ cursor: pointer; padding: 0.4em 0; }}
details > div {{ margin-left: 1.2em; }}
td {{ overflow-wrap: break-word; max-width: 60em; }}
</style>
<h1>{title}</h1>
<p>{description}</p>
{body}
</html>
"""


def overview(evidence: Recorded) -> View:
    """The timeline, and then each session's file."""
    disk = evidence.record.disk
    return stack(timeline(evidence), *(session(disk, key) for key in disk.session_files))


def document(title: str, description: str, body: str) -> str:
    return PAGE.format(title=escape(title), description=escape(description), body=body)


def folded(heading: str, view: View) -> str:
    return f"\n<details><summary>{escape(heading)}</summary><div>{view.html()}</div></details>"
