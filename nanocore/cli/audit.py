"""`nanocore audit`: put any agent through the course's rules, from outside."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.cli.console import show
from nanocore.errors import NanocoreError, require_extra
from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from nanocore.audit.program.report import Report
    from nanocore.audit.rules import Rule

app = typer.Typer()

CommandArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND",
        help="Started for each message, with {message}, {session}, {workspace}, {base_url},"
        " {mcp_url} and {config} filled in. It prints the reply.",
    ),
]
OnlyOption = Annotated[list[str] | None, typer.Option(metavar="RULE,...", help="Just these.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")]
HtmlOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write them as one page.")]
RecordsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Save each rule's record, for `trace`.")
]
SeedOption = Annotated[int | None, typer.Option(metavar="N", help="Repeat an audit's wording.")]
JobsOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Rules at a time.")]
TimeoutOption = Annotated[
    float, typer.Option(min=1, metavar="SECONDS", help="How long the program may be silent.")
]


@app.command(context_settings={"allow_interspersed_args": False})
def audit(
    command: CommandArgument = None,
    only: OnlyOption = None,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    records: RecordsOption = None,
    seed: SeedOption = None,
    jobs: JobsOption = None,
    timeout: TimeoutOption = 60,
) -> None:
    """Play the model and the tools for any agent, and say which rules it breaks."""
    import json

    try:
        require_extra("audit", "nanocore audit", "starlette", "uvicorn", "mcp", "psutil")
        if html and (html.is_dir() or not html.parent.is_dir()):
            raise NanocoreError(f"--html: {html} is not a file in a folder that exists.")
        if records:
            records.mkdir(parents=True, exist_ok=True)
        report = _run(command or [], _chosen(only), seed, jobs, timeout)
        if as_json:
            print(json.dumps(report.as_json(), indent=2))
        else:
            _print_report(report)
        _save(report, html, records)
    except (NanocoreError, OSError) as error:  # A script must not take this for a broken rule.
        print(f"nanocore: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(2) from None
    raise typer.Exit(1 if report.broken else 0)


def _chosen(only: list[str] | None) -> "list[Rule]":
    from nanocore.audit.rules import RULES

    names = {name.strip().lower() for name in ",".join(only or RULES).split(",")}
    if unknown := (names - {""} or {""}) - RULES.keys():
        raise NanocoreError(f"There is no rule '{min(unknown)}'. There are: {', '.join(RULES)}.")
    return [rule for rule in RULES.values() if rule.id in names]


def _run(
    words: list[str], rules: "list[Rule]", seed: int | None, jobs: int | None, timeout: float
) -> "Report":
    import os
    import random

    from nanocore.audit.program import auditing
    from nanocore.audit.program.command import Command
    from nanocore.audit.program.driver import Program
    from nanocore.audit.program.report import Report
    from nanocore.cli.stopping import until_stopped

    program, done = Program(Command(words), timeout), list[str]()
    program.command.check()
    seed = random.randrange(100_000) if seed is None else seed
    # Without a folder for each rule, a program may keep them all in one file.
    has_own_folder = program.command.has("workspace") or program.command.has("config")
    jobs = jobs or (min((os.cpu_count() or 1) + 2, 8) if has_own_folder else 1)

    def tell(finding: auditing.Finding) -> None:
        done.append(finding.rule.id)
        verdict = finding.verdict.verdict.replace("_", " ")
        print(f"[{len(done)}/{len(rules)}] {finding.rule.id}: {verdict}", file=sys.stderr)

    print("Starting with a plain conversation...", file=sys.stderr)
    findings = until_stopped(auditing.audit(program, rules, seed, jobs, tell))
    if findings is None:
        raise typer.Exit(130)
    return Report(program, seed, findings)


def _print_report(report: "Report") -> None:
    from rich.text import Text

    from nanocore.audit.program.report import drawn

    for finding in report.broken:
        show(Text(f"\n{finding.rule.id} is broken\n", "bold red"), drawn(finding))
        for label, text in report.account(finding):
            # The terminal wraps these, so that a command can be copied whole.
            show(Text.assemble((f"{label}: ", "bold"), printable(text)), soft_wrap=True)
    show("", report.overview())


def _save(report: "Report", html: Path | None, records: Path | None) -> None:
    from nanocore.atomic import write_whole
    from nanocore.record.file import save

    if html:
        write_whole(html, report.page())
    for finding in report.findings:
        if records and finding.record.moments:
            save(finding.record, records / f"{finding.rule.id}.jsonl")
    for path in filter(None, (html, records)):
        print(printable(f"Wrote {path}"), file=sys.stderr)
