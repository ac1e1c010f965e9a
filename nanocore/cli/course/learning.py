"""The commands of a learner, and of whoever writes or hands out the workbook."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nanocore.cli.console import say
from nanocore.cli.course.check import open_report, run_check, show
from nanocore.errors import NanocoreError

app = typer.Typer()

_HELP = "A number or a name, such as 01."
Named = Annotated[str, typer.Argument(metavar="EXERCISE", help=_HELP)]
MaybeNamed = Annotated[str | None, typer.Argument(metavar="[EXERCISE]", help=_HELP)]
Hidden = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Run the hidden checks in DIR too.")
]


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def check(context: typer.Context) -> None:
    """Check one exercise, or show your progress and what to do next."""
    raise typer.Exit(run_check(context.args))


@app.command()
def watch(
    exercise: MaybeNamed = None,
    poll: Annotated[
        bool, typer.Option("--poll", help="For WSL and shared folders, where saves go unnoticed.")
    ] = False,
) -> None:
    """Check an exercise each time you save it."""
    from rich.console import Console

    from nanocore.workbook.course.learning import learner, progress
    from nanocore.workbook.course.learning.watching import saves

    report = open_report()
    book = report.book
    watched = book.select(exercise)
    try:
        for saved in saves(watched, poll=poll):
            if exercise:
                lines = report.exercise(progress.check_one(book, watched[0]))
            elif saved:
                lines = report.stages(list(progress.check_stages(book, saved)))
            else:
                results = learner.on_route(book, progress.check_all(book))
                lines = report.course(results, progress.current(results))
            if sys.stdout.isatty():
                Console().clear()
            show([*lines, [], [("faint", "Watching for a save. Ctrl+C stops.")]])
    except KeyboardInterrupt:
        pass


@app.command()
def hint(exercise: MaybeNamed = None) -> None:
    """Show the next hint, by default for the exercise that you are on."""
    from nanocore.workbook.course.learning.learner import on_route, reveal_hint
    from nanocore.workbook.course.learning.progress import check_all, current

    report = open_report()
    if not exercise:
        if (result := current(on_route(report.book, check_all(report.book)))) is None:
            say("Every exercise on your route passes. Name one to see its hints.")
            return
        exercise = result.id
    chosen = report.book.exercise(exercise)
    show(report.hints(chosen, reveal_hint(report.book, chosen)))


@app.command()
def reset(exercise: Named) -> None:
    """Start an exercise again. Your work is kept as a backup."""
    from nanocore.workbook.course.learning import learner

    book = open_report().book
    chosen = book.exercise(exercise)
    backup = learner.reset(book, chosen)
    earlier = book.earlier_stages(chosen)
    state = f"is now the solution to {earlier[-1].number}" if earlier else "is as it began"
    say(f"{chosen.relative_file} {state}.")
    _say_where_kept(backup, book.root)


def _say_where_kept(backup: Path | None, root: Path) -> None:
    if backup:
        say(f"Your work is kept in {backup.relative_to(root).as_posix()}.")
        say("If an editor still shows it, close the file without saving and open it again.")


@app.command()
def solution(
    exercise: Named,
    take: Annotated[
        bool, typer.Option("--take", help="Put it in your file, and keep yours as a backup.")
    ] = False,
) -> None:
    """Show the solution to an exercise, or take it and go on from there."""
    from nanocore.workbook.course.learning.learner import take_solution

    book = open_report().book
    chosen = book.exercise(exercise)
    if take:
        backup = take_solution(book, chosen)
        say(f"{chosen.relative_file} is now the solution to {chosen.number}.")
        _say_where_kept(backup, book.root)
    else:
        say(book.solution(chosen).read_text(encoding="utf-8-sig").rstrip())


@app.command()
def submit(
    file: Annotated[Path, typer.Argument(help="The zip to write.")] = Path("submission.zip"),
) -> None:
    """Make the zip of your answers to hand in."""
    from nanocore.workbook.course.incidents.folder import to_hand_in
    from nanocore.workbook.course.kit.attempt import only_one_file
    from nanocore.workbook.course.learning import submission

    book = open_report().book
    answers = to_hand_in(book.root)
    attempted = submission.submit(book, file, answers)
    for exercise in {each.file: each for each in attempted}.values():
        for module in submission.left_behind(exercise):
            warning = f"{exercise.relative_file} imports your own `{module}`, and will fail."
            show([[("bad", warning), ("plain", f" {only_one_file(exercise.file.stem)}")]])
    numbers = ", ".join(exercise.number for exercise in attempted) or "none"
    say(f"Wrote {file}. Exercises attempted: {numbers} (of {len(book.exercises)}).")
    for folder in dict.fromkeys(path.parent.relative_to(book.root) for path in answers):
        say(f"It also has your answer to the incident in {folder}.")


@app.command()
def update(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A newer handout. Default: the installed one."),
    ] = None,
) -> None:
    """Bring in new and corrected files. Your work and your edits are kept."""
    from nanocore.workbook.course.authoring import handout
    from nanocore.workbook.course.authoring.update import update as bring_in
    from nanocore.workbook.course.workbook import Workbook

    book = open_report().book
    if source and not (source / "exercises").is_dir():
        raise NanocoreError(f"{source} is not a handout's folder. To use a wheel, install it.")
    if (book.root / "nanocore" / "workbook").is_dir():
        raise NanocoreError("This is a clone of nanocore itself, which git keeps up to date.")
    newer = handout.Handout.of(Workbook.find(source or handout.original()))
    changes = 0
    for change in bring_in(book, newer):
        changes += 1
        if change.note or "/." not in change.name:
            show([[("faint", f"{change.verb:>9} "), ("plain", change.name)]])
            show([("plain", f"{'':9} {line}")] for line in change.note.splitlines())
    say(f"Your workbook is {'now ' if changes else ''}up to date with nanocore {newer.version}.")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
    only: Annotated[
        str | None, typer.Option(metavar="LIST", help="These exercises, such as 01-03,05.")
    ] = None,
    wheel: Annotated[
        bool | None, typer.Option(help="Add nanocore as a wheel. Default: with --only.")
    ] = None,
    solutions: Annotated[
        str | None, typer.Option(metavar="LIST", help="Release the solutions to these.")
    ] = None,
) -> None:
    """Write a learner's copy of the workbook, with no solutions unless you name them."""
    from nanocore.workbook.course.authoring.handout import original, write_copy

    wheel = bool(only) if wheel is None else wheel
    packed = write_copy(folder, original(), only, wheel=wheel, solutions=solutions)
    say(f"Wrote a workbook in {folder}. Go there and run `nanocore check`.")
    if packed:
        say(f'Learners first run: pip install "./{packed.name}[lab]"')


@app.command()
def verify(
    exercise: MaybeNamed = None,
    seeds: Annotated[int, typer.Option(min=0, help="Further seeds for the right answers.")] = 2,
    hidden: Hidden = None,
) -> None:
    """For authors: prove that an exercise passes right answers and rejects wrong ones."""
    from nanocore.workbook.course.authoring import verify as proof

    book = open_report().book
    extra = book.hidden_checks(hidden) if hidden else {}
    sound = True
    for chosen in book.select(exercise):
        problems = proof.verify(book, chosen, seeds, extra.get(chosen))
        name = f" {chosen.id}, with its hidden checks" if chosen in extra else f" {chosen.id}"
        show([[("bad", "FAIL") if problems else ("good", "pass"), ("plain", name)]])
        for problem in problems:
            say("  - " + problem.replace("\n", "\n    "))
        sound = sound and not problems
        if not problems:
            chosen.note_scaffold()
    raise typer.Exit(0 if sound else 1)


@app.command()
def syllabus() -> None:
    """Print a plan of the course, with hours and each exercise's usual mistakes."""
    from nanocore.workbook.course.authoring.syllabus import syllabus as lines

    say("\n".join(lines(open_report().book)))
