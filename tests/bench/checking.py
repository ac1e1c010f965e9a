"""Checking exercises, beside bare pytest."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.bench.measuring import NANOCORE, ROOT, Row, alternately, run, seconds

ANSWER = Path("01_tool_free_turn", "tool_free_turn.py")


def measure(scratch: Path) -> Iterator[Row]:
    (scratch / "test_empty.py").write_text("def test_empty():\n    pass\n", encoding="utf-8")
    no_plugins = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def bare() -> float:
        return seconds(
            [Path(sys.executable).with_name("pytest"), "-q"], cwd=scratch, env=no_plugins
        )

    def check(*which: str) -> float:
        return seconds([NANOCORE, "check", *which, "--from", "solutions"], cwd=ROOT)

    yield _row("Checking exercise 01, whole process", alternately(15, lambda: check("01"), bare), 2)
    numbers = ("01", *map(str, range(31, 41)))
    first, *stages, last = alternately(7, *(partial(check, number) for number in numbers))
    yield _row("Checking the slowest of stages 31 to 39", [max(stages), first], 2, "exercise 01")
    yield _row("Checking stage 40, random faults", [last, first], 10, "exercise 01")
    yield _row("Checking all solutions", alternately(5, check, bare), 40)
    with _watching(scratch / ".workbook") as save:  # pytest passes over a folder with a dot.
        yield _row("A re-check in `watch`, from save to verdict", alternately(15, save, bare), 1)


@contextmanager
def _watching(workbook: Path) -> Iterator[Callable[[], float]]:
    run([NANOCORE, "init", workbook])
    answer, solution = workbook / "exercises" / ANSWER, (ROOT / "solutions" / ANSWER).read_bytes()
    answer.write_bytes(solution)
    command = [NANOCORE, "watch", "01"]
    watch = subprocess.Popen(command, cwd=workbook, stdout=subprocess.PIPE, text=True)

    def await_verdict() -> None:
        words = next(line for line in watch.stdout if line.rstrip().endswith(" points.")).split()
        assert words[0] == words[2], words

    def save() -> float:
        started = time.perf_counter()
        answer.write_bytes(solution + f"# {started}\n".encode())
        await_verdict()
        return time.perf_counter() - started

    try:
        await_verdict()
        time.sleep(2)  # Until the watcher is listening.
        yield save
    finally:
        watch.terminate()
        watch.communicate()


def _row(work: str, medians: list[float], target: int, beside: str = "bare pytest") -> Row:
    ours, bare = medians
    return Row(
        work,
        f"{ours:.2f} s",
        f"{beside} {bare:.2f} s",
        f"{ours / bare:.2f} times",
        f"at most {target}",
        ours / bare <= target,
    )
