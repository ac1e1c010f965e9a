"""Where answers are run: on this machine's cores, or on a Dask cluster."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from nanocore.errors import NanocoreError, require_extra
from nanocore.workbook.grading.sandbox.confinement import Kernel


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    gaps: list[str]  # What a submission can do there that it should not.


@contextlib.contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    usable = getattr(os, "sched_getaffinity", None)
    count = count or (len(usable(0)) if usable else os.cpu_count() or 1)
    executor = ThreadPoolExecutor(count)  # Each thread only waits for a process.
    try:
        yield Workers(executor, count, Kernel.probe().gaps())
    finally:
        executor.shutdown(cancel_futures=True)


@contextlib.contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    require_extra("dask", "--dask", "distributed")
    distributed = importlib.import_module("distributed")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NanocoreError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            kernels = set(client.run(Kernel.probe).values())
        except ImportError:
            raise NanocoreError("Install nanocore on every Dask worker.") from None
        if not kernels:
            raise NanocoreError(f"The Dask scheduler at {address} has no workers.")
        gaps = sorted({gap for kernel in kernels for gap in kernel.gaps()})
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), gaps)
