"""A learner's copy has no tests/, so lesson 06 carries some tests in its cells."""

import ast
import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
LESSON = ROOT / "lessons" / "06_tests_as_specification.ipynb"
MARK = "# Quoted from "


def quotes():
    """Each statement in a cell that starts with the mark, and the file that the mark names."""
    for cell in json.loads(LESSON.read_bytes())["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and source.startswith(MARK):
            path = source.splitlines()[0].removeprefix(MARK)
            yield from ((path, statement) for statement in ast.parse(source).body)


def test_the_lesson_quotes_tests_of_the_runner():
    tests = [path for path, quote in quotes() if getattr(quote, "name", "").startswith("test_")]
    assert set(tests) == {"tests/agent/test_runner.py"}


def test_every_quote_is_the_same_as_its_original():
    for path, quote in quotes():
        originals = map(ast.dump, ast.parse((ROOT / path).read_bytes()).body)
        assert ast.dump(quote) in originals, f"{path} no longer has:\n{ast.unparse(quote)}"
