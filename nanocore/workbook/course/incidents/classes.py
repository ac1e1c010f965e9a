"""A case for each student, and the instructor's key to them."""

import hashlib
import hmac
import json
import re
import secrets
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents.case import Truth, make_case
from nanocore.workbook.course.incidents.folder import (
    ABOUT,
    HANDED_IN,
    VERSION,
    read_json,
    write_case,
)

KEY, CASES = "key.json", "cases"


@dataclass(frozen=True)
class Pupil:
    id: str
    names: Sequence[str] = ()  # What else a submission of theirs may be called.


@dataclass(frozen=True)
class Issued:
    pupil: Pupil
    tag: str
    truth: Truth


@dataclass(frozen=True)
class Key:
    seed: int
    level: int | None
    cases: dict[str, Issued]  # By id.

    @classmethod
    def read(cls, path: Path) -> "Key":
        path = path / KEY if path.is_dir() else path
        advice = f"The key is the {KEY} that `nanocore incident --class` wrote."
        data = read_json(path, advice)
        try:
            cases = {
                id: Issued(Pupil(id, list(each["names"])), each["tag"], Truth(**each["truth"]))
                for id, each in data["cases"].items()
            }
            return cls(int(data["seed"]), data["level"], cases)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise NanocoreError(
                f"{path} is damaged, or is another kind of file. {advice}"
            ) from None

    def write(self, path: Path) -> None:
        lines = (
            f" {_text(id)}: "
            + _text({"names": each.pupil.names, "tag": each.tag, "truth": asdict(each.truth)})
            for id, each in self.cases.items()
        )
        head = json.dumps({"version": VERSION, "seed": str(self.seed), "level": self.level})
        text = f'{head[:-1]}, "cases": {{\n' + ",\n".join(lines) + "\n}}\n"
        write_whole(path, text.encode("utf-8", "backslashreplace"))


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_class(
    folder: Path, pupils: Sequence[Pupil], seed: int | None = None, level: int | None = None
) -> list[Pupil]:
    """Write the cases that are not there yet, and return whose they are."""
    if (folder / KEY).exists():
        key = Key.read(folder)
        if seed not in (None, key.seed) or level not in (None, key.level):
            raise NanocoreError(f"{folder} has cases of another seed or level. Name a new folder.")
    elif folder.exists() and any(folder.iterdir()):
        raise NanocoreError(f"{folder} is not empty, and was left alone. Name a new folder.")
    else:
        key = Key(secrets.randbits(128) if seed is None else seed, level, {})
        folder.mkdir(parents=True, exist_ok=True)
        key.write(folder / KEY)  # First, so that a run that is cut short can be done again.
    new = [pupil for pupil in pupils if pupil.id not in key.cases]
    # Slow on purpose, against a student who tries one seed after another on their own case.
    secret = hashlib.pbkdf2_hmac("sha256", str(key.seed).encode(), b"incidents", 200_000)
    with ProcessPoolExecutor() as pool:
        issued = pool.map(partial(_issue, folder, secret, key.level), new, chunksize=4)
        key.cases.update((each.pupil.id, each) for each in issued)
    key.write(folder / KEY)
    return new


def _issue(folder: Path, secret: bytes, level: int | None, pupil: Pupil) -> Issued:
    case = make_case(hmac.digest(secret, pupil.id.encode(), "sha256").hex(), level)
    target = folder / CASES / folder_name(pupil.id) / HANDED_IN
    if not (target / ABOUT).exists():
        shutil.rmtree(target, ignore_errors=True)  # What a run that was cut short left half done.
    return Issued(pupil, write_case(target, case, practice=False), case.truth)


def folder_name(id: str) -> str:
    """The id itself if it is safe on any system, and otherwise one that no other id can have."""
    is_device = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", id)
    if re.fullmatch(r"[a-z0-9]([a-z0-9_.@-]{0,60}[a-z0-9])?", id) and not is_device:
        return id
    return re.sub(r"\W+", "_", id)[:40] + "+" + hashlib.sha256(id.encode()).hexdigest()[:6]
