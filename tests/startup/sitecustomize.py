"""Runs first in each Python that a test starts: tests/speed.py puts this folder on its path."""

import atexit
import gc
import sys

gc.set_threshold(20_000)
atexit.register(gc.freeze)  # The last search for garbage can take a fifth of a short process.
sys.modules["debugpy"] = None  # A kernel starts a quarter sooner without its debugger.
