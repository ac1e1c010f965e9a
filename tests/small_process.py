"""Prepares the process of the fixture `in_a_small_process`."""

import contextlib
import importlib

from tests.loopback import keep_local

# nanocore imports these on first use, which each fork would do for itself.
OFTEN_USED = """fastjsonschema encodings.unicode_escape resource
    rich.console rich.table rich._emoji_codes"""


def prepare():
    keep_local()
    for name in OFTEN_USED.split():
        with contextlib.suppress(ImportError):  # Windows has no `resource`.
            importlib.import_module(name)
