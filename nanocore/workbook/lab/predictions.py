"""Checked predictions: a guess is written in one cell, and a later cell compares it with a run.

The reasons are in a TOML file beside the notebook, because a cell's source is always on screen.
"""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nanocore.errors import NanocoreError
from nanocore.record.views.view import MONOSPACE, TINTS, View, escape
from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

CHANGED = "This run is not the one that the lesson explains. In that one, the answer is {}."
WAITING = "No guess yet for {}. Write yours in place of the dots above, and run both cells."
TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
FORMS = {bool: "True or False", float: "a number, with no unit"}


class Predictions:
    """The predictions of one lesson. In the file, each name has an `answer` and a `why`."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._guesses: dict[str, object] = {}
        try:
            self._reasons = tomllib.loads(self._path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            raise NanocoreError(
                f"there is no {path} in {Path.cwd()}. Run the notebook from its lessons folder"
            ) from None
        except ValueError as error:
            raise NanocoreError(f"{path} is not valid TOML: {error}") from None
        for name, reason in self._reasons.items():
            if not isinstance(reason, dict) or not {"answer", "why"} <= reason.keys():
                raise NanocoreError(f"{path}: [{name}] needs an answer and a why")

    def guess(self, **guesses: object) -> None:
        """Note some guesses. `...` stands for one that has not been made."""
        self._require(guesses)
        self._guesses.update(guesses)

    def check(self, *evidence: View | str, **found: object) -> View:
        """Compare the guesses with what a run found. Until all are made, the rest is folded."""
        self._require(found)
        reasons = self._reasons
        changed = not all(_agree(reasons[n]["answer"], found[n], reasons[n]) for n in found)
        verdicts, unread = [], {}
        for name, value in found.items():
            guess = self._guesses.get(name, ...)
            try:
                guess = _read(guess, value, reasons[name])
            except ValueError as form:
                unread[name] = f"{name}: {shown(guess)} is not a possible answer. Write {form}."
                guess = ...
            verdicts.append(Verdict(name, guess, value, reasons[name], changed))
        return Checked(verdicts, evidence, unread)

    def _require(self, names: Mapping[str, object]) -> None:
        for name in names:
            if name not in self._reasons:
                close = get_close_matches(name, self._reasons, 1)
                advice = f". Did you mean {close[0]}?" if close else ""
                raise NanocoreError(f"{self._path} has no prediction called {name}{advice}")


@dataclass(frozen=True)
class Verdict:
    name: str
    guess: object
    found: object
    reason: Mapping[str, Any]
    changed: bool  # The learner has changed the scenario, so the reason is about another run.

    @property
    def right(self) -> bool:
        return _agree(self.guess, self.found, self.reason)

    def headline(self) -> str:
        said, found = shown(self.guess), shown(self.found)
        where = difference(self.guess, self.found)
        if self.right:
            close = f"and your {said} is close enough"
            return f"✓ {self.name}: {found}, {'as you said' if where is None else close}."
        if self.guess is ... or self.changed:
            return f"{self.name}: {found}"
        return f"✗ {self.name}: you said {said}, and the run gave {found}. {where}".rstrip()

    def why(self) -> str:
        if self.changed:
            return CHANGED.format(shown(self.reason["answer"]))
        slips = self.reason.get("wrong", {})
        notes = [slips[slip] for slip in slips if difference(slip, self.guess) is None]
        return " ".join([*notes, self.reason["why"]])

    def html(self) -> str:
        tint = "green" if self.right else "grey" if self.guess is ... or self.changed else "red"
        head = f'<div style="font-weight:bold">{escape(self.headline())}</div>'
        from markdown_it import MarkdownIt  # Every check imports the lab, and none needs this.

        markdown = MarkdownIt("js-default")  # This preset keeps HTML in a reason as text.
        why = markdown.render(self.why()).replace("<p>", '<p style="margin:4px 0">')
        return _box(tint, head + why)


class Checked(View):
    """`unread` has what to say of each guess that has the wrong form."""

    def __init__(
        self, verdicts: list[Verdict], evidence: Sequence[View | str], unread: Mapping[str, str]
    ) -> None:
        self._made = [verdict for verdict in verdicts if verdict.guess is not ...]
        self._unmade = [verdict for verdict in verdicts if verdict.guess is ...]
        self._evidence = evidence
        names = ", ".join(verdict.name for verdict in self._unmade if verdict.name not in unread)
        self._waiting = " ".join([*unread.values(), names and WAITING.format(names)]).strip()
        self.title = " ".join([*map(Verdict.headline, self._made), self._waiting]).strip()

    def html(self) -> str:
        rest = "".join([*map(Verdict.html, self._unmade), *map(_drawn, self._evidence)])
        if self._waiting:
            summary = '<summary style="cursor:pointer">Or see the run without guessing</summary>'
            rest = f"{_box('amber', escape(self._waiting))}<details>{summary}{rest}</details>"
        return "".join(map(Verdict.html, self._made)) + rest

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.markdown import Markdown
        from rich.text import Text

        parts: list[RenderableType] = []
        for verdict in self._made:
            parts += [Text(printable(verdict.headline()), "bold"), Markdown(verdict.why()), ""]
        evidence = (e if isinstance(e, View) else Text(printable(e)) for e in self._evidence)
        return Group(*parts, Text(self._waiting)) if self._waiting else Group(*parts, *evidence)


def _read(guess: object, found: object, reason: Mapping[str, Any]) -> object:
    """The guess, in the words of the `choices`. A ValueError names the form that is wanted."""
    if guess is ... or isinstance(found, Mapping) or difference(guess, found) is None:
        return guess
    choices = reason.get("choices", [])
    if isinstance(found, Set | list | tuple):
        words = [_plain(item) for item in _items(guess)]
        if choices and (words == ["all"] or (words == ["both"] and len(choices) == 2)):
            return choices
        return [_choice(item, choices, "some") for item in _items(guess)] if choices else guess
    if choices:
        return _choice(guess, choices, "one")
    kind, is_known_slip = type(_plain(found)), guess in [*reason.get("wrong", ())]
    if kind in FORMS and type(_plain(guess)) is not kind and not is_known_slip:
        raise ValueError(FORMS[kind])
    return guess


def _choice(item: object, choices: Sequence[object], how_many: str) -> object:
    """`moved.example` will do for `moved`, and `BUILD` for `state:BUILD`."""
    ours = set(re.split("[.:/]+", str(_plain(item))))
    meant = [choice for choice in choices if difference(item, choice) is None]
    for choice in [] if meant else choices:
        theirs = set(re.split("[.:/]+", str(_plain(choice))))
        if isinstance(choice, str) and (ours <= theirs or theirs <= ours):
            meant.append(choice)
    if len(meant) != 1:
        raise ValueError(f"{how_many} of {_listed(choices)}")
    return meant[0]


def _agree(guess: object, found: object, reason: Mapping[str, Any]) -> bool:
    a, b = _plain(guess), _plain(found)
    if isinstance(a, float) and isinstance(b, float) and abs(a - b) <= reason.get("within", 0):
        return True
    return difference(guess, found) is None


def difference(guess: object, found: object) -> str | None:
    """None if they agree. Otherwise where they part, which for a single value needs no words.

    What was found decides how the guess is read, so "7" will do for 7 and "a, b" for a list.
    """
    if isinstance(found, Mapping):
        if not isinstance(guess, Mapping):
            return "A dict is wanted here."
        ours, theirs = ({_plain(k): v for k, v in each.items()} for each in (guess, found))
        keys = [k for k in found if difference(ours.get(_plain(k), ...), found[k]) is not None]
        keys += [key for key in guess if _plain(key) not in theirs]
        return f"They differ at {_listed(keys)}." if keys else None
    if isinstance(found, Set):
        said = _items(guess)
        missed = [a for a in found if all(difference(b, a) is not None for b in said)]
        extra = [b for b in said if all(difference(b, a) is not None for a in found)]
        notes = [f"You left out {_listed(sorted(missed, key=str))}."] if missed else []
        notes += [f"It does not include {_listed(sorted(extra, key=str))}."] if extra else []
        return " ".join(notes) or None
    if isinstance(found, list | tuple):
        said = _items(guess)
        for number, (ours_, theirs_) in enumerate(zip(said, found, strict=False), 1):
            if difference(ours_, theirs_) is not None:
                return f"They first differ at item {number}."
        return None if len(said) == len(found) else f"Its length is {len(found)}, not {len(said)}."
    a, b = _plain(guess), _plain(found)
    if isinstance(a, float) and isinstance(b, float):
        return None if math.isclose(a, b) else ""
    return None if type(a) is type(b) and a == b else ""


def shown(value: object) -> str:
    if isinstance(value, Set):  # A set's own order changes between runs.
        return "{" + _listed(sorted(value, key=str)) + "}" if value else "none"
    if isinstance(value, int) and abs(value) >= 10_000:
        return f"{value:,}"
    return repr(getattr(value, "__name__", value))


def _plain(value: object) -> object:
    value = value.name if isinstance(value, Enum) else getattr(value, "__name__", value)
    if isinstance(value, str):
        word = value.strip(" \t\n`'\"").casefold()
        if re.fullmatch(r"-?(\d+|\d{1,3}([,_ ]\d{3})+)(\.\d+)?", word):
            return float(re.sub("[,_ ]", "", word))
        return TRUTHS.get(word, word)
    return float(value) if type(value) is int else value


def _items(guess: object) -> list[object]:
    if guess is None or _plain(guess) in ("none", "nothing", "neither"):
        return []
    if isinstance(guess, str):
        text = guess.strip("[]{}() ").replace(" and ", ", ")
        if ", " in text:  # Then a comma with no space after it is inside a number.
            text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
        return [item for item in text.split("," if "," in text else None) if item.strip()]
    return list(guess) if isinstance(guess, list | tuple | Set | dict) else [guess]


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(repr, items))


def _drawn(evidence: View | str) -> str:
    if isinstance(evidence, View):
        return evidence.html()
    return f'<pre style="{MONOSPACE};white-space:pre-wrap;margin:8px 0">{escape(evidence)}</pre>'


def _box(tint: str, content: str) -> str:
    colour = TINTS[tint][0]
    style = f"border-left:4px solid rgb({colour});background-color:rgba({colour},0.1)"
    return f'<div style="{style};padding:6px 12px;margin:6px 0;max-width:60em">{content}</div>'
