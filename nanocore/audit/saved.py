"""Reads a saved record for judging."""

import re
from dataclasses import replace
from pathlib import Path

from nanocore.record import Failure, Record
from nanocore.record.file import load


def read_for_judging(path: Path) -> tuple[Record, str]:
    """The record up to any gap in it, and what the gap is. A gap could make a run look wrong."""
    damage: list[str] = []
    record = load(path, damage.append)
    moments, unread = record.moments, ""
    if damage and (line := re.search(r"\d+", damage[0])):
        with path.open("rb") as file:
            whole = sum(
                bool(text.strip()) for text, _ in zip(file, range(int(line[0]) - 1), strict=False)
            )
        moments, unread = moments[: whole - 1], f"{damage[0]}, so nothing after it was judged"
    for failure in record.of(Failure):
        if failure.code == "not_recorded":
            unread = unread or f"the reply to request {failure.number} was not recorded"
    return replace(record, moments=moments), unread
