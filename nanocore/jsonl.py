"""JSON Lines, the format of sessions, checkpoints and logs: one object a line, only appended."""

import codecs
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nanocore.security.secrets import redact_values

# How a file begins if it was saved as UTF-16 or UTF-32, with or without a byte order mark.
WIDE_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE, b"{\0", b"\0{")

_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, default=lambda value: redact_values(str(value))
).encode


def dump_line(record: Mapping[str, Any]) -> bytes:
    """Encode one record. Half an emoji has no UTF-8 form, so it is kept as a JSON escape."""
    return (_encode(redact_values(record)) + "\n").encode("utf-8", "backslashreplace")


def load_line(line: bytes) -> dict[str, Any]:
    """Decode one record, or raise ValueError with the reason in plain words."""
    try:
        record = json.loads(line.decode("utf-8").removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise ValueError("not valid UTF-8") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except ValueError:
        raise ValueError("not valid JSON") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record


def read_json(path: Path, max_bytes: int, error: type[Exception]) -> Any:
    """Read a whole JSON file that a person wrote, or raise `error` with what to put right."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise error(f"larger than the limit of {max_bytes:,} bytes")
    try:
        return json.loads(data)  # Given bytes, this copes with a BOM and with UTF-16.
    except json.JSONDecodeError as at:
        raise error(f"line {at.lineno}, column {at.colno}: not valid JSON ({at.msg})") from None
    except UnicodeDecodeError:
        raise error("not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise error("nested too deeply, or holds too long a number") from None


def append_lines(path: Path, lines: bytes) -> bytes:
    """Append to a file, and return the bytes that were written.

    A crash or a full disk can leave half a line at the end. Starting on a fresh line keeps that
    damage from swallowing the next record too.
    """
    with path.open("a+b", buffering=0) as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                lines = b"\n" + lines
        written = 0
        while written < len(lines):  # A disk that is filling up takes a part, and then raises.
            written += file.write(lines[written:])
    return lines
