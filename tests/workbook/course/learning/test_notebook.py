from nanocore.workbook.course import check, hint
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
