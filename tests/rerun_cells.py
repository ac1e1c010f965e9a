"""A plugin: a lesson's cell shows the same when it is run twice, or after all the others.

nbval compares each run with the saved output, and one kernel serves for all of them.
"""

import os
import tempfile
import uuid
from itertools import groupby

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for file, own in groupby(items, lambda item: item.parent)
        for item in (with_repeats(list(own)) if file.path.suffix == ".ipynb" else own)
    ]


def with_repeats(cells):
    import nbval.kernel

    nbval.kernel.pformat = type  # It formats each message for a debug log that nobody reads.
    nbval.kernel.KernelManager = kernel_manager
    repeated = [cell for cell in cells if "# NBVAL_" not in cell.cell.source]
    for cell in cells:
        yield cell
        if cell in repeated:
            yield copy(cell, "again")
    yield from (copy(cell, "after the later cells") for cell in reversed(repeated))


def kernel_manager(**options):
    """A kernel's ports are chosen before it starts, and another test can take one in between."""
    from jupyter_client import KernelManager

    if os.name == "posix":
        options |= {"transport": "ipc", "ip": f"{tempfile.gettempdir()}/{uuid.uuid4().hex[:8]}"}
    return KernelManager(**options)


def copy(cell, when):
    same = {"cell_num": cell.cell_num, "cell": cell.cell, "options": cell.options}
    return type(cell).from_parent(cell.parent, name=f"{cell.name} {when}", **same)
