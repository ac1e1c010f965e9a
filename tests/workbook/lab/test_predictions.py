import pytest

from nanocore.agent.turn import TurnState
from nanocore.errors import NanocoreError
from nanocore.workbook.lab import draw
from nanocore.workbook.lab.predictions import Predictions, difference

REASONS = """
[entries]
answer = 7
why = "DONE has no `handler`."
wrong.8 = "You counted every state."

[stored_in]
answer = "BUILD"
why = "The question comes first."

[leaks]
answer = ["moved", "fickle"]
choices = ["news", "moved", "fickle", "state:SAVE"]
why = ""

[ways]
answer = ["direct", "bus"]
choices = ["direct", "bus"]
why = ""

[tokens]
answer = 270000
within = 30000
why = "It adds up."
"""
EVIDENCE = draw.table("Trace", ["state"], [["RESPOND"]])


@pytest.fixture
def quiz(tmp_path):
    path = tmp_path / "01.toml"
    path.write_text(REASONS, encoding="utf-8-sig", newline="\r\n")
    return Predictions(path)


def unfolded(view):
    return view.html().partition("<details>")[0] + repr(view) + str(view)


def test_without_a_guess_the_answer_the_reason_and_the_evidence_are_folded(quiz):
    quiz.guess(entries=...)
    view = quiz.check(EVIDENCE, "printed words", entries=7)
    for secret in ("entries: 7", "DONE has no", "RESPOND", "printed words"):
        assert secret in view.html()
        assert secret not in unfolded(view)


def test_the_evidence_waits_for_the_last_guess(quiz):
    quiz.guess(entries=7)
    seen = unfolded(quiz.check(EVIDENCE, entries=7, stored_in="BUILD"))
    assert "✓ entries" in seen and "No guess yet for stored_in." in seen
    assert "BUILD" not in seen and "RESPOND" not in seen


def test_a_wrong_guess_is_told_what_the_run_gave_and_why(quiz):
    quiz.guess(entries=8)
    view = quiz.check(EVIDENCE, entries=7)
    assert "✗ entries: you said 8, and the run gave 7." in str(view)
    assert "You counted every state. DONE has no <code>handler</code>." in view.html()
    assert "RESPOND" in view.html() and "<details>" not in view.html()


def test_the_run_decides_what_is_right_even_if_the_scenario_was_changed(quiz):
    quiz.guess(entries=3)
    text = str(quiz.check(entries=3))
    assert "✓ entries" in text and "not the one that the lesson explains" in text


def test_a_changed_run_gets_no_explanation_of_the_old_one_and_marks_no_guess_wrong(quiz):
    quiz.guess(entries=7, stored_in="BUILD")
    html = quiz.check(entries=3, stored_in="BUILD").html()
    assert "entries: 3" in html and "In that one, the answer is 7" in html
    assert not any(text in html for text in ("✗", "DONE has no", "The question comes first"))


@pytest.mark.parametrize(
    ("name", "guess", "found"),
    [
        ("leaks", ["moved.example", "http://Fickle.example/"], {"moved", "fickle"}),
        ("leaks", "save", {"state:SAVE"}),
        ("ways", "both", {"direct", "bus"}),
        ("ways", "All", {"direct", "bus"}),
    ],
)
def test_a_choice_may_be_named_in_other_ways(quiz, name, guess, found):
    quiz.guess(**{name: guess})
    assert str(quiz.check(**{name: found})).startswith("✓")


@pytest.mark.parametrize(
    ("name", "guess", "found", "form"),
    [
        ("entries", "7 entries", 7, "a number"),
        ("entries", "maybe", True, "True or False"),
        ("leaks", "both", {"moved", "fickle"}, "some of 'news', 'moved'"),
        ("leaks", "not moved", {"moved", "fickle"}, "some of"),
        ("leaks", "moved.fickle", {"moved", "fickle"}, "some of"),
    ],
)
def test_a_guess_in_another_form_is_told_the_form_and_not_the_answer(
    quiz, name, guess, found, form
):
    quiz.guess(**{name: guess})
    seen = unfolded(quiz.check(EVIDENCE, **{name: found}))
    assert f"Write {form}" in seen
    assert not any(text in seen for text in ("✗", "RESPOND", "No guess yet"))


@pytest.mark.parametrize(("guess", "mark"), [("270,000", "✓"), (280_000, "✓"), (180_000, "✗")])
def test_an_estimate_is_shown_the_true_figure(quiz, guess, mark):
    quiz.guess(tokens=guess)
    text = str(quiz.check(tokens=276_910))
    assert text.startswith(mark) and "276,910" in text and "It adds up." in text


def test_a_guess_stays_text(quiz):
    quiz.guess(stored_in="<b>\x1b[2J")
    view = quiz.check("<i>", stored_in="BUILD")
    assert "<b>" not in view.html() and "<i>" not in view.html() and "\x1b" not in str(view)


@pytest.mark.parametrize(
    ("guess", "found"),
    [
        ("7", 7),
        (0.3, 0.1 + 0.2),
        (" build ", "BUILD"),
        ("No", False),
        ("system user", ["system", "user"]),
        ("a b, c", ("a b", "c")),
        (["b", "a"], {"a", "b"}),
        ("a", {"a"}),
        ({}, set()),
        ("None", set()),
        (None, []),
        ("270,000", 270000),
        ("[20, 2,000, 20]", [20, 2000, 20]),
        ("20,200", [20, 200]),
        ("a, b and c", {"a", "b", "c"}),
        (int, "int"),
        ([KeyError], {"KeyError"}),
        (TurnState.BUILD, "BUILD"),
        ({"A": "1"}, {"a": 1}),
    ],
)
def test_a_right_guess_may_be_written_loosely(guess, found):
    assert difference(guess, found) is None


@pytest.mark.parametrize(
    ("guess", "found", "where"),
    [
        (1, True, ""),
        (None, 0, ""),
        ([7], 7, ""),
        ([1, 3, 2], [1, 2, 3], "They first differ at item 2."),
        ([1], [1, 2], "Its length is 2, not 1."),
        (["a", "c"], {"a", "b"}, "You left out 'b'. It does not include 'c'."),
        ({"a": 1, "c": 3}, {"a": 1, "b": 2}, "They differ at 'b', 'c'."),
        (3, {"a": 1}, "A dict is wanted here."),
    ],
)
def test_a_wrong_guess_is_placed(guess, found, where):
    assert difference(guess, found) == where


def test_mistakes_in_names_and_files_are_named(quiz, tmp_path):
    with pytest.raises(NanocoreError, match="Did you mean entries"):
        quiz.guess(entires=7)
    with pytest.raises(NanocoreError, match="from its lessons folder"):
        Predictions(tmp_path / "02.toml")
    for text, complaint in [("[a", "not valid TOML"), ("[a]\nwhy = 'x'", "needs an answer")]:
        (tmp_path / "02.toml").write_text(text)
        with pytest.raises(NanocoreError, match=complaint):
            Predictions(tmp_path / "02.toml")
