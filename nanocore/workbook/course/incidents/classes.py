"""A case for each student, and the instructor's key to them."""

import hashlib
import hmac
import json
import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.messages import Json
from nanocore.workbook.course.exercise import read_stored
from nanocore.workbook.course.incidents.case import Truth, case_of, make_case
from nanocore.workbook.course.incidents.faults import FAULTS, Fault
from nanocore.workbook.course.incidents.folder import ABOUT, HANDED_IN, VERSION, write_case
from nanocore.workbook.course.incidents.own_faults import known, read_faults

KEY, CASES = "key.json", "cases"
_TRUTH = TypeAdapter(Truth)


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
    own_faults: Path | None = None  # The instructor's file of them.

    @classmethod
    def read(cls, path: Path) -> "Key":
        path = path / KEY if path.is_dir() else path
        advice = f"The key is the {KEY} that `nanocore incident --class` wrote."
        data = read_stored(path, VERSION, advice)
        try:
            own = (path.parent / data["faults"]).resolve() if "faults" in data else None
            key = cls(int(data["seed"]), data["level"], {}, own)
            entries, faults = data["cases"].items(), FAULTS | read_faults(own)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise NanocoreError(
                f"{path} is damaged, or is another kind of file. {advice}"
            ) from None
        for id, entry in entries:
            try:
                key.cases[id] = _issued(id, entry, faults)
            except (LookupError, TypeError, ValueError) as error:
                line = path.read_bytes().partition(_text(id).encode() + b":")[0].count(b"\n") + 1
                raise NanocoreError(f"{path}, line {line}: {_cause(error)}.") from None
        return key

    def write(self, path: Path) -> None:
        lines = (
            f" {_text(id)}: "
            + _text({"names": each.pupil.names, "tag": each.tag, "truth": asdict(each.truth)})
            for id, each in self.cases.items()
        )
        about = {"version": VERSION, "seed": str(self.seed), "level": self.level}
        if own := self.own_faults:  # From the key's folder, so that a course can be moved.
            start = path.parent.resolve()
            about["faults"] = Path(
                os.path.relpath(own, start) if own.drive == start.drive else own
            ).as_posix()
        head = json.dumps(about)
        text = f'{head[:-1]}, "cases": {{\n' + ",\n".join(lines) + "\n}}\n"
        write_whole(path, text.encode("utf-8", "backslashreplace"))


def _issued(id: str, entry: Json, faults: Mapping[str, Fault]) -> Issued:
    names = entry["names"] if isinstance(entry["names"], list) else [entry["names"]]
    if not all(type(name) in (str, int) for name in names):
        raise ValueError('`names` is a list, as in ["Mei Ng", "mng2"]')
    truth = _TRUTH.validate_python(entry["truth"])
    if truth.fault and truth.fault not in faults:
        raise ValueError(f"there is no fault {truth.fault!r}")
    return Issued(Pupil(id, [*map(str, names)]), str(entry["tag"]), truth)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"`{'.'.join(map(str, ['truth', *first['loc']]))}`: {first['msg']}"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_class(
    folder: Path,
    pupils: Sequence[Pupil],
    seed: int | None = None,
    level: int | None = None,
    own_faults: Path | None = None,
) -> list[Pupil]:
    """Write the cases that are not there yet, and return whose they are."""
    own = own_faults and own_faults.resolve()
    if (folder / KEY).exists():
        key = Key.read(folder)
        if seed not in (None, key.seed) or level not in (None, key.level):
            raise NanocoreError(f"{folder} has cases of another seed or level. Name a new folder.")
        if own not in (None, key.own_faults):
            raise NanocoreError(f"{folder} has cases with other faults. Name a new folder.")
    elif folder.exists() and any(folder.iterdir()):
        raise NanocoreError(f"{folder} is not empty, and was left alone. Name a new folder.")
    else:
        key = Key(secrets.randbits(128) if seed is None else seed, level, {}, own)
        if own:
            _prove(own, level)
        folder.mkdir(parents=True, exist_ok=True)
        key.write(folder / KEY)  # First, so that a run that is cut short can be done again.
    # An earlier release took all of the line `101 Mei Ng` for the id.
    new = [
        p for p in pupils if key.cases.keys().isdisjoint([p.id, *(f"{p.id} {n}" for n in p.names)])
    ]
    # Slow on purpose, against a student who tries one seed after another on their own case.
    secret = hashlib.pbkdf2_hmac("sha256", str(key.seed).encode(), b"incidents", 200_000)
    with ProcessPoolExecutor() as pool:
        issued = pool.map(
            partial(_issue, folder, secret, key.level, key.own_faults), new, chunksize=4
        )
        key.cases.update((each.pupil.id, each) for each in issued)
    key.write(folder / KEY)
    return new


def _prove(path: Path, level: int | None) -> None:
    faults = {name: f for name, f in read_faults(path).items() if level in (None, f.level)}
    if not faults:
        raise NanocoreError(f"{path} has no fault of level {level}.")
    with known(faults):
        for name, fault in faults.items():
            try:
                case_of(name, "proof", fault.level, fault.symptom)
            except AssertionError:
                raise NanocoreError(
                    f"{path}: {name} never breaks {fault.rule} in its episode."
                ) from None


_faults_of = cache(read_faults)  # For a worker, which lives for one class.


def _issue(
    folder: Path, secret: bytes, level: int | None, own: Path | None, pupil: Pupil
) -> Issued:
    target = case_folder(folder, pupil.id)
    if not (target / ABOUT).exists():
        shutil.rmtree(target, ignore_errors=True)  # What a run that was cut short left half done.
    with known(faults := _faults_of(own)):
        case = make_case(hmac.digest(secret, pupil.id.encode(), "sha256").hex(), level, faults)
        return Issued(pupil, write_case(target, case, practice=False), case.truth)


def case_folder(folder: Path, id: str) -> Path:
    return folder / CASES / folder_name(id) / HANDED_IN


def folder_name(id: str) -> str:
    """The id itself if it is safe on any system, and otherwise one that no other id can have."""
    is_device = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", id)
    if re.fullmatch(r"[a-z0-9]([a-z0-9_.@-]{0,60}[a-z0-9])?", id) and not is_device:
        return id
    return re.sub(r"\W+", "_", id)[:40] + "+" + hashlib.sha256(id.encode()).hexdigest()[:6]
