"""Spreads work over the cores."""

import gc
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

from nanocore.audit.drivers.command import AuditError

A = TypeVar("A")
R = TypeVar("R")

# A killed agent is never freed, nor are its open files. So workers are replaced after this many.
BATCH = 70
CHUNK = 2
_work: Callable[[Any], Any]  # A forked worker inherits it, so it need not be pickled.


def each(work: Callable[[A], R], items: Sequence[A], jobs: int, in_threads: bool) -> Iterator[R]:
    """The results, in order. With no `jobs`, or where nothing can fork, the work is done here."""
    global _work
    if not jobs or not (in_threads or "fork" in multiprocessing.get_all_start_methods()):
        yield from map(work, items)
        return
    _work = work
    for start in range(0, len(items), BATCH * jobs):
        batch = items[start : start + BATCH * jobs]
        pool = ThreadPoolExecutor(jobs) if in_threads else _processes(jobs)
        try:
            yield from pool.map(_call, batch, chunksize=CHUNK if len(batch) > 50 else 1)
            pool.shutdown()  # So that these workers are gone before the next ones start.
        except BrokenExecutor:
            raise AuditError(
                "The agent ended its process. Audit it as a program: -- COMMAND"
            ) from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _processes(jobs: int) -> Executor:
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _prepare_worker)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent lets each worker finish its chunk.
    gc.freeze()
    gc.set_threshold(20_000)  # Collecting garbage took a tenth of the time.


def _call(item: object) -> Any:
    return _work(item)
