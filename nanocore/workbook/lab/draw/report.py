"""Several views together: the overview of a run, and all of its evidence as one page."""

from nanocore.workbook.lab.draw.conversation import messages, session
from nanocore.workbook.lab.draw.timeline import timeline
from nanocore.workbook.lab.draw.turn import calls, context, log, trace
from nanocore.workbook.lab.draw.view import View, escape, side_by_side, stack, table
from nanocore.workbook.lab.evidence import Evidence, Turn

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
</style>
<h1>{title}</h1>
<p>{description}</p>
{body}
</html>
"""


def overview(evidence: Evidence) -> View:
    """The timeline, and then each session's file."""
    keys = evidence.disk.session_files
    return stack(timeline(evidence), *(session(evidence, key) for key in keys))


def page(evidence: Evidence, title: str, description: str = "") -> str:
    """One HTML document with no scripts and nothing to fetch."""
    folded = [(_heading(turn), _details(turn)) for turn in evidence.turns]
    folded.append(("Structured log", log(evidence.log)))
    body = overview(evidence).html() + "".join(
        f"\n<details><summary>{escape(heading)}</summary><div>{view.html()}</div></details>"
        for heading, view in folded
    )
    return PAGE.format(title=escape(title), description=escape(description), body=body)


def _heading(turn: Turn) -> str:
    return f"Turn {turn.number}, in {turn.ctx.session_key}: {turn.outcome}"


def _details(turn: Turn) -> View:
    hooks = table("Hooks", ["callback"], ([hook] for hook in turn.hooks))
    requests = (messages(r.messages, f"Request {n}") for n, r in enumerate(turn.requests, start=1))
    return stack(side_by_side(trace(turn), calls(turn), hooks), context(turn), *requests)
