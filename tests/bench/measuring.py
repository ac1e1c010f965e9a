"""What the benchmarks share: peers' environments, timing, and a row of the table."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
NANOCORE = Path(sys.executable).with_name("nanocore")


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    beside: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        return "| " + " | ".join([*astuple(self)[:-1], verdict]) + " |"


def peer(requirement: str) -> Path:
    """Install a peer into an environment of its own, once, and return its `bin` folder."""
    folder = ROOT / ".nanocore" / "bench" / requirement.replace("==", "-")
    if not (folder / "ready").exists():
        print(f"Installing {requirement}", file=sys.stderr)
        run([sys.executable, "-m", "venv", "--clear", folder])
        run([folder / "bin" / "python", "-m", "pip", "install", "--compile", requirement])
        (folder / "ready").touch()
    return folder / "bin"


def run(command: Sequence[object], **options) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def seconds(command: Sequence[object], **options) -> float:
    started = time.perf_counter()
    run(command, **options)
    return time.perf_counter() - started


def alternately(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's median. They take turns, so that a busy spell falls on all alike."""
    samples = [[side() for side in sides] for _ in range(rounds)]
    return [median(column) for column in zip(*samples, strict=True)]


def megabytes(pid: int, counter: str, file: str) -> float:
    """A memory counter of a process, or 0 if it has gone."""
    try:
        words = Path(f"/proc/{pid}/{file}").read_text(encoding="utf-8").split()
        return int(words[words.index(f"{counter}:") + 1]) * 1024 / 1e6
    except (OSError, ValueError):
        return 0


def watched(command: Sequence[object], **options) -> tuple[float, float]:
    """The seconds that a command takes, and the peak megabytes of all its processes."""
    started, peak, quiet = time.perf_counter(), 0.0, subprocess.DEVNULL
    process = subprocess.Popen([*map(str, command)], stdin=quiet, stdout=quiet, **options)
    while process.poll() is None:
        peak = max(peak, sum(megabytes(pid, "VmRSS", "status") for pid in _family(process.pid)))
        time.sleep(0.05)
    assert process.returncode == 0, command
    return time.perf_counter() - started, peak


def _family(pid: int) -> Iterator[int]:
    yield pid
    try:
        lists = [path.read_bytes() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return
    for child in b" ".join(lists).split():
        yield from _family(int(child))
