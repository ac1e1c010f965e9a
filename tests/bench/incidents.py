"""Making and checking incidents, beside checking an exercise."""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from nanocore.workbook.course.incidents.case import make_case
from nanocore.workbook.course.incidents.classes import Key
from tests.bench.measuring import NANOCORE, ROOT, Row, alternately, run, seconds
from tests.workbook.course.incidents.parts import right_answer

STUDENTS = 300


def measure(scratch: Path) -> Iterator[Row]:
    made, checked = count(), count()

    def make() -> float:
        seed = next(made)
        return seconds([NANOCORE, "incident", scratch / f"{seed}", "--seed", seed])

    def check() -> float:
        folder = scratch / f"{(seed := next(checked))}"
        answer, scenario = right_answer(make_case(str(seed)).truth)
        (folder / "answer.toml").write_bytes(answer)
        (folder / "scenario.json").write_bytes(scenario)
        return seconds([NANOCORE, "incident", folder, "--check"])

    def exercise() -> float:
        return seconds([NANOCORE, "check", "01", "--from", "solutions"], cwd=ROOT)

    making, checking, beside = alternately(15, make, check, exercise)
    ratio = max(making, checking) / beside
    yield Row(
        "Making / checking an incident, whole process",
        f"{making:.2f} / {checking:.2f} s",
        f"exercise 01 {beside:.2f} s",
        f"{making / beside:.2f} / {checking / beside:.2f} times",
        "at most 1.5",
        ratio <= 1.5,
    )

    (scratch / "ids.txt").write_text("\n".join(map(str, range(STUDENTS))), encoding="utf-8")
    started = time.perf_counter()
    run([NANOCORE, "incident", scratch / "class", "--class", scratch / "ids.txt"])
    took = time.perf_counter() - started
    assert len({case.tag for case in Key.read(scratch / "class").cases.values()}) == STUDENTS
    yield Row(
        f"Incidents for {STUDENTS} students", f"{took:.0f} s", "", "", "under 60 s", took < 60
    )
