"""A plugin that keeps every core busy, and spares the tests work that proves nothing."""

import compileall
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MEMORY = Path("/dev/shm")
# Long tests and those that wait start first. Short ones that only compute fill the gaps at the end.
ORDER = [
    "tests/workbook/site/test_visit.py",
    "tests/release/",
    "tests/workbook/grading/",
    "tests/workbook/course/",
    "tests/audit/",
    "tests/cli/",
    "tests/channels/",
    "tests/workbook/test_",
    "tests/workbook/logs/",
    "tests/record/",
    "tests/agent/",
    "lessons/",
]
# The files of such a folder go to one worker, since they share what is slow to set up.
TOGETHER = ["tests/release/", "tests/workbook/grading/"]
# A worker with only two tests left takes on more, which would wait for the long visit to end.
TOGETHER += ["tests/workbook/site/"]


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    compileall.compile_dir(ROOT / "exercises", quiet=2)  # A check reads bytecode, but writes none.
    paths = [str(ROOT / "tests" / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    keep_temporary_files_in_memory(config)


def keep_temporary_files_in_memory(config):
    """If there is room, and programs may run from there."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    if shutil.disk_usage(MEMORY).free > 2**32 and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
        folder = os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=MEMORY)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """Two more than there are cores, since tests also wait."""
    return (yield) + 2


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class ByFileOrFolder(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return next(filter(nodeid.startswith, TOGETHER), super()._split_scope(nodeid))

    return ByFileOrFolder(config, log) if config.getoption("dist") == "loadfile" else None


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
        return [*map(item.nodeid.startswith, ORDER), True].index(True)

    items.sort(key=rank)
