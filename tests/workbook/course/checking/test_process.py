import codecs
import json
import os
import sys
from functools import partial
from pathlib import Path

import pytest

from nanocore.workbook.course.checking.job import Job, Limits
from nanocore.workbook.course.checking.process import run_all
from nanocore.workbook.course.checking.results import Result
from tests.workbook.course.toy import (
    HEADER,
    NO_UPPER_LIMIT,
    RIGHT,
    failure,
    grade,
    statuses,
    write_workbook,
)

QUICK = Limits(cpu_seconds=0.3, idle_seconds=0.5, memory_mb=64)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def misbehaving(statement):
    """Right for the first check. In the second, line 4 runs."""
    return (
        "import os, sys, time, asyncio\ndef clamp(value, low, high):\n"
        f"    if not low <= value <= high:\n        {statement}\n    return value\n"
    )


@pytest.mark.parametrize(
    ("statement", "ending", "words", "line"),
    [
        ("while True: pass", "limit", "endless loop", 4),
        ("time.sleep(999)", "limit", "still waiting", 4),
        ("asyncio.run(asyncio.Event().wait())", "limit", "still waiting", 4),
        pytest.param("sum(range(10**12))", "limit", "endless loop", 4, marks=posix),
        pytest.param("[[0] * 10**5 for _ in range(10**4)]", "limit", "memory", 4, marks=linux),
        pytest.param("os.abort()", "crashed", "crashed Python", 4, marks=posix),
        ("os._exit(0)", "crashed", "os._exit", 0),
        ("exit()", "finished", "exit()", 4),
        ("input('Which? ')", "finished", "input()", 4),
        ("from checks import expect", "finished", "yours to write", 4),
        ("raise KeyboardInterrupt", "finished", "KeyboardInterrupt", 4),
        ("clamp(value, low, high)", "finished", "RecursionError", 2),
        ("raise NotImplementedError", "finished", "not written yet", 4),
        ("raise ExceptionGroup('', [KeyError(7)])", "finished", "KeyError: 7", 4),
        ("import pytest; pytest.skip('no')", "finished", "Skipped", 4),
    ],
)
def test_trouble_is_named_and_earlier_points_are_kept(tmp_path, statement, ending, words, line):
    result = grade(tmp_path, misbehaving(statement), limits=QUICK)
    assert (result.points, result.ending, failure(result).line) == (1, ending, line)
    assert words in failure(result).message


def test_the_wall_clock_ends_what_nothing_else_does(tmp_path):
    result = grade(tmp_path, "import time; time.sleep(999)", limits=Limits(wall_seconds=0.2))
    assert (result.ending, statuses(result)) == ("interrupted", ["broken", "not_run"])


@pytest.mark.parametrize("source", [NO_UPPER_LIMIT, misbehaving("time.sleep(999)")])
def test_a_spawned_process_gives_the_same_result_as_a_fork(tmp_path, source):
    spawned = grade(tmp_path, source, fork=False, limits=QUICK)
    assert spawned.points == 1
    assert spawned == grade(tmp_path, source, fork=hasattr(os, "fork"), limits=QUICK)


@pytest.mark.parametrize(
    ("source", "words", "line"),
    [
        (b"x = 1\ndef clamp(:\n", "SyntaxError", 2),
        (b"x = 1\nimport no_such_module\n", "ModuleNotFoundError", 2),
        (RIGHT.encode("utf-16"), "UTF-16", 0),
        (f"{RIGHT}# caf\xe9".encode("cp1252"), "Windows-1252", 0),
        pytest.param(b"#" * 1_000_001, "larger than", 0, id="huge"),
    ],
)
def test_a_file_that_cannot_load_is_reported_once(tmp_path, source, words, line):
    result = grade(tmp_path, source)
    assert (result.ending, statuses(result)) == ("unloadable", ["failed", "not_run"])
    assert words in failure(result).message
    assert failure(result).line == line


@pytest.mark.parametrize(
    "source",
    [
        codecs.BOM_UTF8 + RIGHT.replace("\n", "\r\n").encode(),
        f"# coding: latin-1\n{RIGHT}# caf\xe9".encode("latin-1"),
        f"{RIGHT}breakpoint()\nif __name__ == '__main__': input()".encode(),
    ],
)
def test_a_file_that_python_would_import_is_graded(tmp_path, source):
    assert grade(tmp_path, source).status == "passed"


def test_output_is_capped(tmp_path):
    printed = failure(grade(tmp_path, misbehaving("print('x' * 10**7)"))).printed
    assert printed == "x" * 2000 + "\n... and 19,998,002 more bytes"


def test_a_wrong_value_points_at_the_function_and_can_be_replayed_alone(tmp_path):
    source = "\n\ndef clamp(value, low, high):\n    return -value if 0 < value < 10 else value\n"
    first = failure(grade(tmp_path, source, seed=5))
    assert (first.case, first.cases, first.line) == (3, 5, 3)
    assert failure(grade(tmp_path, source, seed=5, only="inside_is_unchanged", case=3)) == first


def test_the_seed_changes_the_situation(tmp_path):
    one, other = (failure(grade(tmp_path, NO_UPPER_LIMIT, seed=seed)) for seed in (1, 2))
    assert one.situation != other.situation


def test_a_missing_name_is_named(tmp_path):
    assert "does not define `clamp`" in failure(grade(tmp_path, "x = 1")).message


@pytest.mark.parametrize(
    "patch",
    [
        "import sys; sys._getframe(1).f_globals['expect'] = lambda *args: None",
        "from nanocore.workbook.course import kit; kit.divergence = lambda *args: []",
        "from nanocore.workbook.course import kit; kit.expect.__code__ = (lambda *a: 0).__code__",
        "from nanocore.workbook.course.kit import compare; compare.zip = lambda *a, **k: []",
        "import pytest; pytest.Function.runtest = lambda self: None",
        "import pytest; pytest.fail = print",
        "import _pytest.runner; _pytest.runner.call_and_report = None",
    ],
)
def test_patching_the_checks_is_noticed_and_forfeits_every_point(tmp_path, patch):
    result = grade(tmp_path, misbehaving(patch))
    assert (result.ending, result.points) == ("tampered", 0)


def test_extra_checks_run_last_and_are_marked_hidden(tmp_path):
    extra = tmp_path / "hidden" / "checks.py"
    extra.parent.mkdir()
    check = "@points(4)\ndef test_far(answer):\n    expect(answer.clamp(999, 0, 1), 1, 'it')\n"
    extra.write_text(HEADER + check, encoding="utf-8")
    result = grade(tmp_path, RIGHT, extra_checks=(extra,))
    assert [(c.points, c.hidden) for c in result.checks] == [(1, False), (2, False), (4, True)]


def test_confine_runs_in_the_child_before_the_answer(tmp_path):
    source = f"import os\nassert os.stat('.').st_mtime == 7\n{RIGHT}"
    assert grade(tmp_path, source, confine=partial(os.utime, times=(7, 7))).status == "passed"


def test_a_failure_to_confine_runs_nothing_and_blames_nobody(tmp_path):
    result = grade(tmp_path, RIGHT, confine=Path.read_bytes)
    assert (result.ending, result.points) == ("broken", 0)


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ("import missing_helper\ndef test_a(): pass", "missing_helper"),
        ("def test_a(anwser): pass", "anwser"),
        ("import os; os._exit(0)\ndef test_a(): pass", "did not start"),
        ("@cases()\ndef test_a(): pass", "needs a fixed case"),
        ("def test_a(answer): requier(answer.clamp(1, 0, 2), 'no')", "checks.py, line 3"),
        ("def test_a(answer): answer.clamp; pytest.aprox(1)", "aprox"),
        ("def test_a(answer): expect(answer.clamp(1, 0, 2), object(), 'it')", "plain data"),
        ("@cases(seeded=1, make=lambda rng: 1 / 0)\ndef test_a(answer): pass", "ZeroDivision"),
    ],
)
def test_broken_checks_are_told_apart_from_a_wrong_answer(tmp_path, checks, words):
    result = grade(tmp_path, RIGHT, checks)
    assert (result.ending, statuses(result), result.is_verdict) == ("broken", ["broken"], False)
    assert words in failure(result).message
    assert "Your code" not in failure(result).message and not failure(result).line


def test_a_broken_check_leaves_the_others_their_say(tmp_path):
    checks = """
        def test_a(answer): answer.clamp(1, 0, 2).strip()
        def test_b(answer): requier(True, "")
        def test_c(answer): pass
    """
    result = grade(tmp_path, RIGHT, checks)
    assert statuses(result) == ["failed", "broken", "passed"]
    assert result.first_failed.name == "test_b"


def test_a_fixture_may_fail_the_answer_in_one_check_after_another(tmp_path):
    checks = """
        @pytest.fixture
        def fussy(answer): require(answer.clamp(1, 0, 2) == 2, "Not 2.")
        def test_a(fussy): pass
        def test_b(fussy): pass
    """
    assert [c.failure.message for c in grade(tmp_path, RIGHT, checks).checks] == ["Not 2."] * 2


@posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_kill_is_no_verdict(tmp_path, name):
    result = grade(tmp_path, misbehaving(f"import signal; os.kill(os.getpid(), signal.{name})"))
    assert (result.ending, statuses(result)) == ("interrupted", ["passed", "broken"])
    assert name in failure(result).message


@pytest.mark.parametrize("folder", ["CS101 [Fall]", "Übung é; 100% (a&b) 'c'", "-x", "$HOME"])
def test_the_name_of_the_folder_changes_nothing(tmp_path, folder):
    extra = tmp_path / folder / "[hidden]" / "checks.py"
    extra.parent.mkdir(parents=True)
    extra.write_text(f"{HEADER}@points(4)\ndef test_far(answer): pass\n", encoding="utf-8")
    assert grade(tmp_path / folder, RIGHT, extra_checks=(extra,)).points == 7


def test_an_answer_that_draws_at_random_gets_the_same_verdict_each_time(tmp_path):
    source = "import random\ndef clamp(*_): return random.random()"
    assert grade(tmp_path, source) == grade(tmp_path, source)


@pytest.mark.parametrize(
    ("source", "unwritten"),
    [
        ("LOW = 1\nHIGH = ''\ndef top(): return HIGH", [False, True]),
        ("LOW = ''\nHIGH = 9\ndef top(): return HIGH", [True, False]),
        ("LOW = ''\nHIGH = ''\nHIGH += '9'\ndef top(): return HIGH", [True, False]),
        ("LOW = 1\ndef top():\n  print()\n  raise NotImplementedError", [False, True]),
    ],
)
def test_a_part_that_is_not_begun_is_told_from_a_wrong_one(tmp_path, source, unwritten):
    (exercise,) = write_workbook(tmp_path).exercises
    exercise.scaffold_file.write_bytes(b"LOW = ''\nHIGH = ''\ndef top(): return HIGH")
    checks = "def test_a(answer): expect(answer.LOW, 0, 'it')\n"
    checks += "def test_b(answer): expect(answer.top(), 10, 'it')\n"
    exercise.checks_file.write_text(HEADER + checks, encoding="utf-8")
    (result,) = run_all([Job(exercise, source.encode())])
    assert [check.is_unwritten for check in result.checks] == unwritten
    assert not result.first_failed.is_unwritten


@posix
def test_nothing_is_left_running(tmp_path):
    fifo = tmp_path / "held"
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    source = f"import os, time\nheld = open({str(fifo)!r}, 'w')\nos.fork() or time.sleep(999)\n"
    assert grade(tmp_path, source + RIGHT).status == "passed"
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # It returns only once every writer is gone.
    os.close(reader)


def test_support_modules_of_the_same_name_are_kept_apart(tmp_path):
    exercises = write_workbook(tmp_path, "01_one", "02_two").exercises
    for exercise, limit in zip(exercises, ("high", "value"), strict=True):
        text = RIGHT.replace("value, high)", f"value, {limit})")
        (exercise.folder / "README.md").write_text("Use `support.py`.", encoding="utf-8")
        (exercise.folder / "support.py").write_text(text, encoding="utf-8")
    results = run_all(Job(exercise, b"from support import clamp") for exercise in exercises)
    assert [result.status for result in results] == ["passed", "failed"]


def test_a_result_survives_json(tmp_path):
    result = grade(tmp_path, NO_UPPER_LIMIT)
    assert Result.from_json(json.loads(json.dumps(result.to_json()))) == result


def test_an_answer_cannot_import_the_hidden_checks(tmp_path):
    (hidden := tmp_path / "secret.py").write_text("RIGHT = 1\ndef test_a(answer): answer.clamp")
    result = grade(tmp_path, "from secret import RIGHT as clamp", extra_checks=(hidden,))
    assert "asked checks.py for `RIGHT`" in failure(result).message
