"""Several views together: the overview of a run, and all of it as one page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from nanocore.record import Crashed, Disk, Record, Recorded, StateStart
from nanocore.record.views.bars import trace
from nanocore.record.views.conversation import checkpoint, session
from nanocore.record.views.requests import each_request
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import View, escape, stack, table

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


def page(
    evidence: Recorded,
    title: str,
    description: str = "",
    for_turns: Mapping[int, View] | None = None,
    at_the_end: Iterable[View] = (),
) -> str:
    """One HTML document with no scripts and nothing to fetch."""
    record = evidence.record
    crashes = enumerate(record.of(Crashed), start=1)
    sections = [
        *((f"Files at crash {number}", _files(crash.disk)) for number, crash in crashes),
        *_turns(record, for_turns or {}),
        *((view.title, view) for view in at_the_end),
    ]
    body = overview(record).html() + "".join(folded(*section) for section in sections)
    return document(title, description, body)


def document(title: str, description: str, body: str) -> str:
    return PAGE.format(title=escape(title), description=escape(description), body=body)


def folded(heading: str, view: View) -> str:
    return f"\n<details><summary>{escape(heading)}</summary><div>{view.html()}</div></details>"


def _turns(record: Record, more: Mapping[int, View]) -> Iterator[tuple[str, View]]:
    requests = defaultdict[int, list[View]](list)
    for request, view in each_request(record):
        requests[request.turn].append(view)
    for number, turn in record.turns.items():
        first = turn.moments[0]
        heading = f"Turn {number}, in {first.session}" if first.session else f"Turn {number}"
        heading += f", inside turn {first.parent}" if first.parent else ""
        heading += "" if record.time == "unknown" else f": {turn.outcome}"
        views = [trace(turn)] if turn.of(StateStart) else []
        yield heading, stack(*views, *requests[number], *([more[number]] if number in more else []))
    yield from ((view.title, view) for view in requests[0])


def _files(disk: Disk) -> View:
    if not disk.session_files:  # Another agent's files, whose format we do not know.
        sizes = ([name, len(content)] for name, content in disk.files.items())
        return table("Files", ["path", "bytes"], sizes)
    keys = disk.session_files
    pairs = ((session(disk, key), checkpoint(disk, key, f"Checkpoint of {key}")) for key in keys)
    return stack(*(view for pair in pairs for view in pair))
