"""Runs first in each Python that a test starts: tests/speed.py puts this folder on its path."""

import atexit
import gc

gc.set_threshold(20_000)
atexit.register(gc.freeze)  # The last search for garbage can take a fifth of a short process.
