"""`nanocore trace`: look at what a turn did."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from nanocore.security.terminal import printable

app = typer.Typer()


@app.command()
def trace(
    scenario_file: Annotated[
        Path, typer.Argument(metavar="SCENARIO", help="A JSON file, or the name of a recording.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the evidence as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write the evidence as one page.")] = None,
) -> None:
    """Run a scenario and show its evidence."""
    from nanocore.workbook import lab
    from nanocore.workbook.lab.scenario_file import find_scenario, load_scenario
    from nanocore.workbook.lab.to_recording import to_recording

    try:
        scenario = load_scenario(find_scenario(scenario_file))
        evidence = lab.run(scenario)
        asked = sum(len(turn.requests) for turn in evidence.turns)
        if not callable(scenario.model) and asked > len(scenario.model):
            raise lab.ScenarioError(
                f"model: there is no reply to request {len(scenario.model) + 1}"
            )
    except lab.ScenarioError as mistake:
        raise lab.ScenarioError(f"{scenario_file}: {mistake}") from None
    for loose_end in evidence.loose_ends:
        print(printable(f"nanocore: warning: {scenario_file}: {loose_end}"), file=sys.stderr)
    if html:
        page = lab.draw.page(evidence, scenario.name or scenario_file.stem, scenario.description)
        html.write_text(page, encoding="utf-8")
        print(printable(f"Wrote {html}"), file=sys.stderr)
    if as_json:
        print(json.dumps(to_recording(evidence), indent=2))
    elif not html:
        _show(lab.draw.overview(evidence))


def _show(view: object) -> None:
    from rich.console import Console

    # Rich would squeeze a file or a pipe into 80 columns.
    Console(width=None if sys.stdout.isatty() else 160).print(view)
