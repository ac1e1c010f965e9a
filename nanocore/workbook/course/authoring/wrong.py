"""The known wrong answers to an exercise, from its `wrong.toml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nanocore.errors import NanocoreError
from nanocore.workbook.course.exercise import read_toml


@dataclass(frozen=True)
class Wrong:
    why: str
    fails: str
    source: bytes
    cheap: bool
    hidden: bool  # The check that it fails is a hidden one.


def read_wrong(solution: Path) -> list[Wrong]:
    """Build each wrong answer that is described beside this solution file."""
    path = solution.with_name("wrong.toml")
    text = solution.read_text(encoding="utf-8-sig")
    answers = []
    for number, entry in enumerate(read_toml(path).get("wrong", []), 1):
        try:
            answers.append(_build(entry, text))
        except ValueError as error:
            raise NanocoreError(f"{path}, entry {number}: {error}") from None
    return answers


def _build(entry: dict[str, Any], text: str) -> Wrong:
    if unknown := set(entry) - {"why", "fails", "cheap", "hidden", "edits", "append", "code"}:
        raise ValueError(f"`{min(unknown)}` is not a known key.")
    if not all(isinstance(entry.get(key), str) for key in ("why", "fails")):
        raise ValueError("it needs `why` and `fails`.")
    if ("code" in entry) == ("edits" in entry or "append" in entry):
        raise ValueError("it needs `edits` or `append`, or else `code`.")
    for edit in entry.get("edits", []):
        match edit:
            case [str(old), str(new)] if text.count(old) == 1:
                text = text.replace(old, new)
            case [str(old), str()]:
                raise ValueError(f"{old!r} occurs {text.count(old)} times, and must occur once.")
            case _:
                raise ValueError("`edits` is a list of [old, new] pairs.")
    source = entry.get("code", f"{text}\n{entry.get('append', '')}\n")
    cheap, hidden = (bool(entry.get(key)) for key in ("cheap", "hidden"))
    return Wrong(entry["why"], entry["fails"], source.encode(), cheap, hidden)
