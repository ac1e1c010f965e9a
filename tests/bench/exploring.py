"""What a random search costs: beside running its cases bare, on two cores, and in memory."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from nanocore.audit import AgentFile, explore
from nanocore.audit.exploring.generating import generate
from nanocore.audit.exploring.scripting import Script
from tests.bench.measuring import NANOCORE, ROOT, Row, alternately, watched

RUNTIME = ROOT / "examples/nanocore_agent.py"
REFERENCE = ROOT / "solutions/40_random_faults/my_agent.py"
FEW = 100


def measure(scratch: Path) -> Iterator[Row]:
    agent = AgentFile(RUNTIME)

    def bare() -> float:
        cases = [Script(generate(f"1 {number}")).case for number in range(FEW)]
        started = time.perf_counter()
        for case in cases:
            agent.run(case)
        return time.perf_counter() - started

    def searched() -> float:
        started = time.perf_counter()
        assert explore(agent, FEW, seed=1).bugs == []
        return time.perf_counter() - started

    def command(path: Path, cases: int, *more: object) -> tuple[float, float]:
        search = ["--agent", path, "--explore", cases, "--seed", 1, *more]
        return watched([NANOCORE, "audit", *search], cwd=scratch, stderr=subprocess.DEVNULL)

    alone, judged = alternately(3, bare, searched)
    ratio = judged / alone
    yield Row(
        f"Generating, running and judging {FEW} cases",
        f"{judged:.1f} s",
        f"bare {alone:.1f} s",
        f"{ratio:.2f} times",
        "at most 1.5",
        ratio <= 1.5,
    )
    (both, memory), (one, _) = command(RUNTIME, 1000), command(RUNTIME, 1000, "--jobs", 1)
    yield Row("1,000 cases on nanocore", f"{both:.0f} s", "", "", "at most 30 s", both <= 30)
    yield Row(
        "The same, on all cores and on one",
        f"{both:.0f} s",
        f"{one:.0f} s",
        f"{one / both:.2f} times faster; {memory:.0f} MB",
        "at least 1.7; under 300 MB",
        one / both >= 1.7 and memory < 300,
    )
    seconds, _ = command(REFERENCE, 200)
    yield Row("200 cases on stage 40", f"{seconds:.1f} s", "", "", "at most 10 s", seconds <= 10)
