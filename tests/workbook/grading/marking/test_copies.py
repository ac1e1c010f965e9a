import ast
import random

import pytest

from nanocore.workbook.course.authoring.handout import original
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking import copies
from tests.workbook.course.toy import RIGHT
from tests.workbook.grading.classroom import ONE

BOOK = Workbook.find(original())
TWICE = [e for e in BOOK.exercises if BOOK.solution(e).with_name("alternative.py").exists()]


def disguised(source):
    """New names, texts and layout, the definitions in another order, and no comments or types."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    for node in nodes:
        match node:
            case ast.Name(id=name) if name in own:
                node.id = f"my_{name}"
            case ast.arg():
                node.arg, node.annotation = f"my_{node.arg}", None
            case ast.Constant(value=str(text)):
                node.value = text.upper()
    tree.body.reverse()
    return ast.unparse(tree).encode()


def invented(seed, lines=30):
    """A function that nobody else would write."""
    rng = random.Random(seed)
    names = ["a", "len(a)", "a.b", "[a]", "(not a)", "a[0]", "f(a, a)", "None", "{a: a}", "1"]
    sums = (rng.choice([" + ", " or ", " < "]).join(rng.choices(names, k=4)) for _ in range(lines))
    return "def extra(a):\n" + "".join(f"    a = {each}\n" for each in sums)


def found(exercise, solutions, *sources):
    answers = [(Student(str(number)), source) for number, source in enumerate(sources)]
    groups = copies.groups(exercise, solutions, answers)
    return {group.solution: "".join(each.name for each in group.students) for group in groups}


@pytest.mark.parametrize("exercise", TWICE, ids=lambda exercise: exercise.id)
def test_a_disguised_copy_is_found_and_another_right_answer_is_not(exercise):
    right = BOOK.solution(exercise).read_bytes()
    other = BOOK.solution(exercise).with_name("alternative.py").read_bytes()
    assert found(exercise, [], right, other, exercise.scaffold(), exercise.scaffold()) == {}
    if len(copies.runs(right) - copies.runs(exercise.scaffold())) >= copies.MIN_SHARED:
        padded = disguised(right) + b"\n" + invented(1).encode()
        assert found(exercise, [("it", right)], other, disguised(right), padded) == {"it": "12"}
        assert found(exercise, [], right, other, padded) == {"": "02"}


def test_what_cannot_be_parsed_is_passed_over():
    sources = [b"def (", b"\0", b"(" * 9999, b"a" + b"+a" * 40_000, b"-" * 90_000 + b"1"]
    assert found(BOOK.exercises[0], [], *sources * 2) == {}


def test_each_answer_is_compared_with_only_a_few(monkeypatch):
    compared, match = [], copies._match
    monkeypatch.setattr(copies, "_match", lambda *pair: compared.append(1) or match(*pair))
    sources = [invented(seed, 10).encode() for seed in range(200)]
    assert found(BOOK.exercises[0], [], *sources, disguised(sources[150])) == {"": "150200"}
    assert len(compared) <= 3 * 200


def test_a_match_is_told_to_the_instructor_alone_and_changes_no_mark(room):
    long = RIGHT + invented(1)
    files = {f"ada/{ONE}": long, f"bo/{ONE}": f"# Mine.\n{long}"}
    grades = room.grade(files | {f"cy/{ONE}": RIGHT, f"di/{ONE}": RIGHT})
    assert [(each.total, each.status) for each in grades.values()] == [
        *[(3, "review")] * 2,
        *[(3, "graded")] * 2,  # A short answer has to be like the others.
    ]
    assert room.table("grades.csv")[0]["reasons"].startswith("01: It matches the answer of bo.")
    assert "# Mine." in (room.out / "index.html").read_text(encoding="utf-8")
    assert "matches" not in room.feedback("ada")
