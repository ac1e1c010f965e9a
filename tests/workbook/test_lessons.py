"""What every lesson keeps to. nbval holds their saved outputs."""

import re
from pathlib import Path

import nbformat
import pytest

from nanocore.workbook.course.workbook import Workbook

LESSONS = sorted((Path(__file__).parents[2] / "lessons").glob("*.ipynb"))
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem[:2])


def code_of(path):
    cells = nbformat.read(path, as_version=4).cells
    return [cell for cell in cells if cell.cell_type == "code" and "# NBVAL_" not in cell.source]


def shown(cell):
    return [output.get("text") or output.get("data") or output.evalue for output in cell.outputs]


@each_lesson
def test_each_cell_has_a_saved_run_for_nbval_to_compare(path):
    assert [cell.source for cell in code_of(path) if not cell.execution_count] == []


@each_lesson
def test_a_lesson_ships_with_its_guesses_unmade_and_its_reasons_true(path):
    checks = [str(shown(cell)) for cell in code_of(path) if "quiz.check(" in cell.source]
    assert checks
    assert all("No guess yet" in text and "is not the one that" not in text for text in checks)


def test_each_exercise_is_linked_and_checked_in_its_lesson():
    book = Workbook.find()
    for exercise in book.exercises:
        text = (book.root / book.lesson(exercise)).read_text("utf-8")
        assert f"../exercises/{exercise.id}/README.md" in text
        assert f'check(\\"{exercise.number}\\")' in text


@each_lesson
def test_only_review_questions_have_folded_answers(path):
    cells = nbformat.read(path, as_version=4).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert "<details" not in text.partition("## Review")[0]
    assert not re.search(r"on the (left|right)\b(?!, then)", text)  # Views stack on a phone.
