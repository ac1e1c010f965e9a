from nanocore.workbook.course import check, hint
from nanocore.workbook.course.learning.check_report import Report
from nanocore.workbook.course.learning.progress import check_one
from tests.workbook.course.toy import NO_UPPER_LIMIT, write_workbook


def test_a_cell_shows_the_failure_with_the_learners_text_as_text(tmp_path, monkeypatch):
    (exercise,) = write_workbook(tmp_path).exercises
    exercise.file.write_text(NO_UPPER_LIMIT + "print('<script>')", encoding="utf-8")
    monkeypatch.chdir(tmp_path / "lessons")
    shown = check(90)
    assert "1 of 3 points." in repr(shown)
    assert "&lt;script&gt;" in shown._repr_html_()
    assert "<script" not in shown._repr_html_()
    assert 'hint("90") in a cell' in repr(shown)
    assert [repr(hint("90")).count(" of 3") for _ in range(2)] == [1, 2]


def test_an_untouched_answer_is_shown_as_the_command_shows_it_without_a_process(
    tmp_path, monkeypatch
):
    book = write_workbook(tmp_path)
    monkeypatch.chdir(tmp_path / "lessons")
    checked = list(Report(book, notebook=True).exercise(check_one(book, book.exercises[0])))
    monkeypatch.delattr("subprocess.run")
    assert check(90).lines == checked
