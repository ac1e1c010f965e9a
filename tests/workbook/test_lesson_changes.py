"""Each change that a lesson suggests does what the lesson says, and breaks no later cell.

The cells run in this process, with the guesses that are right for the lesson as it ships.
"""

import ast
import asyncio
import inspect
import json
import re
import tomllib
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pytest

from nanocore.workbook.lab.predictions import Predictions

LESSONS = Path(__file__).parents[2] / "lessons"
CHANGED = "This run is not the one that the lesson explains"
HOLD = '[Hold("tool:mail"), PAY, Crash(), Send'

# The lesson, the text to change and what it becomes, and what that cell must then show.
SUGGESTED = [
    ("01", "SECOND_KEY = KEY", 'SECOND_KEY = "learning:other"', ["['system', 'user']", CHANGED]),
    ("04", "MINUTES = 0", "MINUTES = 5; time = type('', (), {'sleep': id})", ["http://127.0.0.1:"]),
    ("08", 'CONFIG = ""', "CONFIG = EMPTY_CONFIG", ["Asking the fake", "REAL_OK"]),
    ("13", '"c1", "read_file"', '"c1", "teleport"', ["Error", "teleport"]),
    ("13", "model=[\n", 'model=[Reply(error="busy", status=503),', ["Under the mat."]),
    ("14", "= 30, 30, 3000", "= 100, 30, 3000", ["whole history", "1,38"]),
    ("14", "= 30, 30, 3000", "= 30, 4, 500", ["window_saves_money: True", CHANGED]),
    ("15", 'fault="hang"', 'fault="none"', ["Emma is yours", "out_after_hang: 1", CHANGED]),
    ("16", "allow=True", "allow=False", ["the user declined this call"]),
    ("18", 'errors in {}."', 'errors in {}, and when each happened."', ["E1 at 09:11", CHANGED]),
    ("19", "SEED = 0", "SEED = 1", ["✓ messages_left", "✓ fault_left"]),
]
PLAUSIBLE = [
    ("03", "seconds=3.5", "seconds=2", []),
    ("10", HOLD, HOLD.replace("tool:mail", "model:1"), []),
    ("10", HOLD, HOLD.replace("tool:mail", "state:BUILD"), []),
    ("16", "after=40", "after=5", []),
]


def cells_of(lesson, kind):
    [path] = LESSONS.glob(f"{lesson}_*.ipynb")
    cells = json.loads(path.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == kind]


def reasons_of(lesson):
    return tomllib.loads((LESSONS / "reasons" / f"{lesson}.toml").read_text("utf-8"))


async def run_cell(source, names):
    """Run a cell as IPython does, and print its last value."""
    tree = ast.parse(re.sub(r"(\w+)=\.\.\.", r"\1=REASONS['\1']['answer']", source))
    if isinstance(last := tree.body[-1], ast.Expr):
        last.value = ast.Call(ast.Name("print", ast.Load()), [last.value], [])
    code = compile(
        ast.fix_missing_locations(tree), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    )
    if inspect.iscoroutine(running := eval(code, names)):
        await running


@pytest.mark.parametrize(
    "changes",
    # A lesson's suggestions share one run, as they do for a learner who tries them in turn.
    [[*group] for _, group in groupby(SUGGESTED, itemgetter(0))] + [[each] for each in PLAUSIBLE],
    ids=lambda changes: changes[0][0],
)
def test_a_change_shows_what_the_lesson_says(changes, monkeypatch, capsys, tmp_path):
    reasons = reasons_of(lesson := changes[0][0])
    sources = [cell for cell in cells_of(lesson, "code") if "\ncheck(" not in cell]
    assert all(sum(old in source for source in sources) == 1 for _, old, *_ in changes)
    monkeypatch.chdir(LESSONS)
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.delenv("NANOCORE_CONFIG", raising=False)
    (config := tmp_path / "config.json").write_text("{}")
    names = {"__name__": "lesson", "REASONS": reasons, "EMPTY_CONFIG": str(config)}

    async def run_all():
        for source in sources:
            changed = [(source.replace(a, b), shows) for _, a, b, shows in changes if a in source]
            for code, shows in changed or [(source, [])]:
                await run_cell(code, names)
                shown = capsys.readouterr().out
                assert [text for text in shows if text not in shown] == [], shown
                assert not re.search(r"(?m)^✗ \w+: you said|\de\+\d", shown)
                if CHANGED in shown:
                    assert not any(reason["why"][:30] in shown for reason in reasons.values())

    asyncio.run(run_all())


def test_every_suggested_change_is_listed():
    lessons = [path.name[:2] for path in LESSONS.glob("[0-9]*.ipynb")]
    suggesting = {n for n in lessons if "**Try it.**" in "".join(cells_of(n, "markdown"))}
    assert suggesting == {lesson for lesson, *_ in SUGGESTED}


@pytest.mark.parametrize("path", sorted(LESSONS.glob("reasons/*.toml")), ids=lambda path: path.stem)
def test_an_answer_that_is_a_name_is_among_its_choices(path):
    quiz = Predictions(path)
    for name, reason in reasons_of(path.stem).items():
        answer = reason["answer"]
        if isinstance(answer, str | list):
            assert {*([answer] if isinstance(answer, str) else answer)} <= {*reason["choices"]}
            quiz.guess(**{name: "no such thing"})
            assert "is not a possible answer" in str(quiz.check(**{name: answer}))
