"""nanocore's own agent, through every rule of the audit."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tests.bench.measuring import NANOCORE, Row

AGENT = "agent --config {config} --workspace {workspace} --session {session} -m {message}"


def measure(scratch: Path) -> Iterator[Row]:
    times, held = [], []
    for _ in range(3):
        started = time.perf_counter()
        command = [NANOCORE, "audit", "--json", "--", NANOCORE, *AGENT.split()]
        rules = json.loads(subprocess.run(command, capture_output=True, cwd=scratch).stdout)[
            "rules"
        ]
        times.append(time.perf_counter() - started)
        held.append(sum(rule["verdict"] == "holds" for rule in rules))
    yield Row(
        "Auditing nanocore from outside",
        f"{median(times):.1f} s",
        result=f"{min(held)} of {len(rules)} rules hold",
        target="all; under 30 s",
        met=min(held) == len(rules) and median(times) < 30,
    )
