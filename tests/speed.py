"""A plugin that keeps every core busy, and spares the tests work that proves nothing."""

import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest

MEMORY = Path("/dev/shm")
# These take longest, so they start first, and the short ones fill the gaps at the end.
LONGEST = [
    "tests/workbook/test_exercises.py",
    "tests/release/test_programs.py",
    "tests/workbook/course/",
    "tests/workbook/grading/",
    "tests/audit/",
    "tests/cli/",
    "tests/channels/",
    "lessons/",
]


def pytest_configure(config):
    """Temporary files go to memory, if there is room and programs may run from there."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    if shutil.disk_usage(MEMORY).free > 2**32 and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
        folder = os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=MEMORY)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests also wait."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported is here to stay, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # Python's own 700 costs a twelfth of a run in the lab.
        gc.enable()


def pytest_collection_modifyitems(items):
    def rank(item):
        return [*map(item.nodeid.startswith, LONGEST), True].index(True)

    items.sort(key=rank)
