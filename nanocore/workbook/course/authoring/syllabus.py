"""A page for planning a course, made from the exercises' own files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from nanocore.workbook.course.authoring.wrong import read_wrong
from nanocore.workbook.course.exercise import Exercise, read_checks
from nanocore.workbook.course.workbook import Workbook

LESSON_MINUTES = 45

_OPENING = f"""\
# Syllabus

`nanocore syllabus > docs/syllabus.md` makes this page from each exercise's `exercise.toml`, checks
and `wrong.toml`. It gives answers away, so no handout has it. Times are estimates, not
measurements: {LESSON_MINUTES} minutes for a lesson, and for an exercise what its author expects.

| Lesson | Exercises | Points | Hours | Hours so far |
|---|---|--:|--:|--:|"""


def syllabus(book: Workbook) -> Iterator[str]:
    """The page's lines."""
    yield _OPENING
    numbers = {path.name.partition("_")[0] for path in book.root.glob("lessons/[0-9]*_*.ipynb")}
    so_far = 0
    for number in sorted(numbers | {exercise.lesson for exercise in book.exercises}):
        exercises = [exercise for exercise in book.exercises if exercise.lesson == number]
        minutes = LESSON_MINUTES + sum(exercise.minutes for exercise in exercises)
        so_far += minutes
        cells = [_title(book, number), ", ".join(exercise.number for exercise in exercises)]
        cells += [str(sum(map(_points, exercises))), f"{minutes / 60:.1f}", f"{so_far / 60:.1f}"]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    if route := [exercise for exercise in book.in_lesson_order() if exercise.short_route]:
        lessons = dict.fromkeys(exercise.lesson for exercise in route)
        minutes = LESSON_MINUTES * len(lessons) + sum(exercise.minutes for exercise in route)
        yield f"\nThe short route takes {minutes / 60:.1f} hours: lessons {', '.join(lessons)},"
        yield f"with exercises {', '.join(exercise.number for exercise in route)}."
    yield "\n## Usual mistakes\n"
    yield "Each is a wrong answer that the exercise is proved to reject, under the check that does."
    for exercise in book.in_lesson_order():
        yield f"\n### {exercise.number} {exercise.title}\n"
        yield f"{exercise.kind.title()}, {exercise.minutes} minutes, {_points(exercise)} points.\n"
        wrong = [each for each in read_wrong(book.solution(exercise)) if not each.cheap]
        for check in read_checks(exercise.checks_file):
            if mistakes := [each.why.rstrip(".") for each in wrong if each.fails == check.name]:
                yield f"- `{check.name}`: {_as_text('. '.join(mistakes))}."


def _points(exercise: Exercise) -> int:
    return sum(check.points for check in read_checks(exercise.checks_file))


def _title(book: Workbook, number: str) -> str:
    """A lesson's first heading, or else its number."""
    if (name := book.lesson_numbered(number)) is None:
        return number
    cells = json.loads(Path(book.root, name).read_bytes()).get("cells", [])
    text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    heading = re.search("(?m)^# (.+)", text)
    return f"[{heading[1] if heading else number}](../{name})"


def _as_text(text: str) -> str:
    """Escape what Markdown would read as a tag or as emphasis, outside code."""
    return re.sub(r"(`[^`]*`)|([<*]|\b_)", lambda found: found[1] or f"\\{found[2]}", text)
