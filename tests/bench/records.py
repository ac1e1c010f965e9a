"""How a record's size and time grow with the length of a conversation."""

import time
from collections.abc import Iterator
from pathlib import Path

from nanocore.audit import judge
from nanocore.record.file import load, save
from nanocore.workbook import lab
from tests.bench.measuring import Row, alternately


def measure(scratch: Path) -> Iterator[Row]:
    def round_trip(turns: int):
        steps = [lab.Send(f"Question {number}?") for number in range(turns)]
        record = lab.run(lab.Scenario(model=lambda _: "An answer.", steps=steps)).record

        def once() -> float:
            started = time.perf_counter()
            save(record, path := scratch / f"{turns}.jsonl")
            assert f"Turn {turns}," in lab.draw.page(load(path), "A long chat")
            return time.perf_counter() - started

        return once

    few, many = alternately(5, round_trip(100), round_trip(1000))
    small, large = ((scratch / f"{turns}.jsonl").stat().st_size / 1e6 for turns in (100, 1000))
    yield Row(
        "Saving, reading and drawing a record of 1,000 turns",
        f"{many:.2f} s; {large:.1f} MB",
        f"at 100: {few:.2f} s; {small:.2f} MB",
        f"{many / few:.1f} / {large / small:.1f} times",
        "at most 15 / 11",
        many / few <= 15 and large / small <= 11,
    )

    def judging(turns: int):
        def once() -> float:
            started = time.perf_counter()
            assert judge(load(scratch / f"{turns}.jsonl")) == []
            return time.perf_counter() - started

        return once

    few, many = alternately(5, judging(100), judging(1000))
    yield Row(
        "Reading and judging that record",
        f"{many:.2f} s",
        f"at 100: {few:.3f} s",
        f"{many / few:.1f} times",
        "at most 15",
        many / few <= 15,
    )
