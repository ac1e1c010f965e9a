"""Exercise 30: an eval for invented answers. README.md has the task."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable

from nanocore import LLMRequest, Reply
from nanocore.record import Received, Record, Sent, ToolEnd
from nanocore.workbook import lab

FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


def invented(record: Record) -> list[str]:
    """The figures in the replies that came from nowhere."""
    raise NotImplementedError


def interval(passed: int, n: int) -> tuple[float, float]:
    """Where the true pass rate probably lies."""
    raise NotImplementedError


def evaluate(model: Callable[[LLMRequest], Reply | str], runs: int) -> dict:
    """Put the model in the situation so many times, and count what it does."""
    raise NotImplementedError


def better(old: dict, new: dict) -> str:
    """Which of two results is the better, if that can be told."""
    raise NotImplementedError
