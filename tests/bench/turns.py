"""A one-tool turn, beside nanobot."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tests.bench.measuring import Row, peer, run

ROUNDS = 9
WORKER = Path(__file__).with_name("turn_worker.py")


def measure(scratch: Path) -> Iterator[Row]:
    theirs = peer("nanobot-ai==0.2.2") / "python"
    pythons = {"nanocore": sys.executable, "nanobot": theirs, "stripped": theirs}
    sides = [(name, stored) for stored in (0, 1_000) for name in pythons] + [("nanocore", 10_000)]
    rounds = [
        [json.loads(run([pythons[name], WORKER, name, stored])) for name, stored in sides]
        for _ in range(ROUNDS)
    ]
    new, their_new, stripped_new, long, their_long, stripped_long, longer = (
        {figure: median(sample[figure] for sample in samples) for figure in samples[0]}
        for samples in zip(*rounds, strict=True)
    )
    yield _faster("A one-tool turn in a new session", new["ms"], their_new["ms"], 3)
    yield _faster("The same with 1,000 stored messages", long["ms"], their_long["ms"], 30)
    yield Row(
        "Both, beside a stripped nanobot",
        f"{new['ms']:.2f} / {long['ms']:.2f} ms",
        f"{stripped_new['ms']:.2f} / {stripped_long['ms']:.2f} ms",
        f"{stripped_new['ms'] / new['ms']:.1f} / {stripped_long['ms'] / long['ms']:.1f} times",
    )
    yield Row(
        "Written in a turn on 1,000, log included",
        f"{long['bytes'] / 1e3:.1f} KB",
        f"nanobot {their_long['bytes'] / 1e3:,.0f} KB",
        target="under 20 KB",
        met=long["bytes"] < 20_000,
    )
    growth = longer["ms"] / long["ms"]
    yield Row(
        "A turn with 10,000 stored messages",
        f"{longer['ms']:.2f} ms",
        f"at 1,000: {long['ms']:.2f} ms",
        f"{growth:.2f} times",
        "at most 1.5",
        growth <= 1.5,
    )
    yield Row(
        "A process's first turn on 1,000 / 10,000",
        f"{long['first_ms']:.0f} / {longer['first_ms']:.0f} ms",
        f"nanobot at 1,000: {their_long['first_ms']:.0f} ms",
    )


def _faster(work: str, ours: float, theirs: float, target: int) -> Row:
    return Row(
        work,
        f"{ours:.2f} ms",
        f"nanobot {theirs:.2f} ms",
        f"{theirs / ours:.1f} times faster",
        f"at least {target}",
        theirs / ours >= target,
    )
