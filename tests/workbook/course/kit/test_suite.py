import pytest

from tests.workbook.course.toy import failure, grade, statuses

CHECKS = """
    import time

    def right(n): return abs(n)
    def rewritten(n): return max(n, -n)
    def faulty(n): return n
    def spins(n):
        while n < 0: pass
        return n
    def sleeps(n): return time.sleep(999) if n < 0 else n

    @points(1)
    def test_accepts(answer):
        Suite(answer, "size", right).must_pass()
        Suite(answer, "size", right).must_pass(rewritten)

    @points(1)
    def test_catches(answer):
        Suite(answer, "size", right, patience=0.2).must_catch(FAULT, "a size below zero")
"""


def graded(tmp_path, tests, fault="faulty"):
    return grade(tmp_path, "import pytest\n" + tests, CHECKS.replace("FAULT", fault))


@pytest.mark.parametrize(
    "tests",
    [
        "def test_a(size): assert size(1) == 1\ndef test_b(size): assert size(-1) == 1",
        "async def test_a(size, tmp_path): assert size(-1) == 1 and tmp_path.is_dir()",
        "def test_a(size):\n  with pytest.raises(ZeroDivisionError): 1 / (size(-1) - 1)",
        "@pytest.mark.parametrize('n, m', [(1, 1), pytest.param(-1, 1)])\n"
        "@pytest.mark.parametrize('k', [2])\ndef test_a(size, n, m, k): assert size(n * k) == 2",
        "@pytest.fixture\ndef got(size): yield size(-1)\ndef test_a(got): assert got == 1",
        "N = []\n@pytest.fixture(autouse=True)\ndef fill(): N.append(-1); yield; N.clear()\n"
        "def test_a(size): assert [size(n) for n in N] == [1]",
        "N = []\n@pytest.fixture(name='fill')\ndef f(): N[:] = [-1]\n"
        "pytestmark = pytest.mark.usefixtures('fill')\ndef test_a(size): assert size(*N) == 1",
        "@pytest.fixture(params=[1, -1])\ndef n(request): return request.param\n"
        "@pytest.fixture\ndef got(size, n): return size(n)\ndef test_a(got): assert got == 1",
        "@pytest.mark.skipif(False, reason='')\ndef test_a(size): assert size(-1) == 1\n"
        "@pytest.mark.skip\ndef test_b(): assert False\ndef test_c(): pytest.skip()",
        "N = []\ndef setup_function(): N[:] = [-1]\ndef test_a(size): assert size(*N) == 1",
        "@pytest.fixture\ndef n(request): return -request.param\n"
        "@pytest.mark.parametrize('n', [1], indirect=True)\n"
        "def test_a(size, n): assert size(n) == 1",
        "@pytest.fixture(scope='module')\ndef got(size, tmp_path): return size(-1)\n"
        "def test_a(got): assert got == 1",
        "@pytest.fixture(name='size')\ndef zero(): return abs\n"
        "def test_a(size): assert size(-1) == 1\ndef testing_helper(n): pass",
        "def test_a(size=abs): assert size(-1) == 1",
    ],
)
def test_good_tests_get_full_marks(tmp_path, tests):
    assert graded(tmp_path, tests).status == "passed"


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ("", ["failed", "failed"]),
        ("def test_a(size): pass", ["passed", "failed"]),
        ("def test_a(size): assert False", ["failed", "failed"]),
        (
            "def test_a(size): assert 'faulty' not in repr(size) + size.__name__",
            ["passed", "failed"],
        ),
        ("seen = []\ndef test_a(size): seen.append(1); assert len(seen) > 1", ["failed", "failed"]),
    ],
)
def test_tests_that_do_not_test_catch_nothing(tmp_path, tests, expected):
    assert statuses(graded(tmp_path, tests)) == expected


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("@pytest.mark.skip\ndef test_b(size): assert size(-1) == 1", "test_b was left out"),
        ("@pytest.mark.xfail\ndef test_b(size): assert size(-1) == 1", "marked xfail"),
        ("def test_b(size): size(-1) == 1 or pytest.skip()", "it skips itself"),
        ("class TestB:\n  def test_b(self, size): assert size(-1) == 1", "top-level functions"),
        ("def test_b(size, capsys): pass", "It asks for `capsys`"),
        ("def test_b(size, answer): pass", "It asks for `answer`"),
        ("@pytest.fixture\nasync def n(): pass\ndef test_b(n): assert n is None", "test_b fails"),
        ("@pytest.mark.parametrize('a, b', [(1,)])\ndef test_b(a, b): pass", "marks of test_b"),
    ],
)
def test_what_is_not_run_is_named(tmp_path, tests, words):
    result = graded(tmp_path, f"def test_a(size): pass\n{tests}")
    assert result.is_verdict and words in failure(result).message


@pytest.mark.parametrize(("kind", "fault"), [("def", "spins"), ("async def", "sleeps")])
def test_a_test_that_hangs_on_a_fault_has_caught_it(tmp_path, kind, fault):
    result = graded(tmp_path, f"{kind} test_a(size): assert size(-1) == 1", fault)
    assert result.status == "passed"


def test_a_fixture_that_hangs_on_a_fault_can_be_used_again(tmp_path):
    tests = "@pytest.fixture\ndef got(size): return size(-1)\ndef test_a(got): assert got == 1"
    assert graded(tmp_path, tests, "spins").status == "passed"


def test_a_failed_assertion_shows_its_values_and_line(tmp_path):
    found = failure(graded(tmp_path, "def test_a(size):\n    assert size(-2) == 3"))
    assert found.message.startswith("test_a fails on a correct version:\nassert 2 == 3")
    assert (found.line, found.code) == (3, "assert size(-2) == 3")


def test_async_tests_can_run_in_simulated_time(tmp_path):
    checks = """
        from nanocore.workbook import lab

        @points(1)
        def test_catches(answer):
            Suite(answer, "size", abs, run=lab.simulate).must_catch(int, "a size below zero")
    """
    tests = "import asyncio\nasync def test_a(size): await asyncio.sleep(999); assert size(-1) == 1"
    assert grade(tmp_path, tests, checks).status == "passed"
