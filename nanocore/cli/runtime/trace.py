"""`nanocore trace`: look at what a run did."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.atomic import write_whole
from nanocore.cli.console import show, tell
from nanocore.errors import NanocoreError

if TYPE_CHECKING:
    from nanocore.record import Record
    from nanocore.workbook.lab import Evidence

app = typer.Typer()

SourceArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="A scenario, a record, or the name of a recording.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print a scenario's evidence as JSON.")]
HtmlOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as one page.")]
RecordOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Save it as a record.")]
ScenarioOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a scenario that replays it.")
]


@app.command()
def trace(
    source: SourceArgument,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    record: RecordOption = None,
    scenario: ScenarioOption = None,
    request: Annotated[int | None, typer.Option(metavar="N", help="Show one, whole.")] = None,
) -> None:
    """Run a scenario or read a record, and show the evidence."""
    from nanocore.record.file import save
    from nanocore.workbook import lab
    from nanocore.workbook.lab.nanobot.to_recording import to_recording
    from nanocore.workbook.lab.replay import write_scenario

    targets = [path.resolve() for path in (source, html, record, scenario) if path]
    if len(set(targets)) < len(targets):
        raise NanocoreError("One file is named twice, and would be written over.")
    try:
        seen = _read_or_run(source)
        if as_json and not isinstance(seen, lab.Evidence):
            raise lab.ScenarioError("--json is for a scenario. A record is JSON Lines as it is.")
        if scenario:
            why = write_scenario(seen.record, scenario)
            verdict = f"differs: {why}" if why else "makes the same requests as the record"
            tell(f"Wrote {scenario}. Its replay {verdict}.")
    except lab.ScenarioError as mistake:
        raise lab.ScenarioError(f"{source}: {mistake}") from None
    if record:
        save(seen.record, record)
        tell(f"Wrote {record}")
    if html:
        title = seen.record.name or source.stem
        write_whole(html, lab.draw.page(seen, title, seen.record.description))
        tell(f"Wrote {html}")
    if as_json and isinstance(seen, lab.Evidence):
        print(json.dumps(to_recording(seen), indent=2))
    elif request is not None:
        show(lab.draw.requests(seen, request))
    elif not html and not scenario:
        show(lab.draw.overview(seen))
        if seen.record.time == "real":  # What the model was really sent is the point of these.
            show(lab.draw.requests(seen))


def _read_or_run(source: Path) -> "Record | Evidence":
    from nanocore.record import Request
    from nanocore.record.file import first_line, load
    from nanocore.workbook import lab
    from nanocore.workbook.lab.scenario_file import find_scenario, load_scenario

    path = find_scenario(source)
    match first_line(path):
        case {"_type": "metadata" | "checkpoint"} | {"role": _}:
            raise lab.ScenarioError("this is a session's file. Use `nanocore session` for it.")
        case {"event": _, "fields": _}:
            raise lab.ScenarioError("this is a log. Use `nanocore log` for it.")
        case first if "steps" not in first and (first.get("_type") or path.suffix == ".jsonl"):
            return load(path, lambda damage: tell(f"nanocore: warning: {source}: {damage}"))
    scenario = load_scenario(path)
    evidence = lab.run(scenario)
    if not callable(scenario.model) and len(evidence.record.of(Request)) > len(scenario.model):
        raise lab.ScenarioError(f"model: there is no reply to request {len(scenario.model) + 1}")
    for loose_end in evidence.loose_ends:
        tell(f"nanocore: warning: {source}: {loose_end}")
    return evidence
