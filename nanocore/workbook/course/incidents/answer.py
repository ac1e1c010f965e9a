"""Reads the two files of an answer, and marks them. Both are data, and nothing in them is run."""

import ast
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.errors import NanocoreError
from nanocore.record import Record
from nanocore.workbook import lab
from nanocore.workbook.course.incidents.case import Truth, play
from nanocore.workbook.course.incidents.promises import RULES, breaches

ANSWER, SCENARIO = "answer.toml", "scenario.json"
NONE = "none"
POINTS = {"rule": 3, "moment": 3, "scenario": 4}
MAX_BYTES, MAX_STEPS, MAX_REPLIES, MAX_CALLS = 20_000, 6, 12, 20


class Mistake(NanocoreError):
    """In the form of a file. The message has the file, the line and the cause."""

    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(f"{file}, line {line}: {cause}")


@dataclass(frozen=True)
class Diagnosis:
    rule: str = ""
    moment: int = 0
    case: str = ""  # The tag of the case that it was written for.


@dataclass(frozen=True)
class Part:
    name: str
    points: int
    comment: str

    @property
    def is_right(self) -> bool:
        return self.points == POINTS[self.name]


def read_answer(source: bytes) -> Diagnosis:
    text = _decode(ANSWER, source)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"line (\d+)", str(error))
        reason = str(error).partition(" (at")[0]
        cause = f'not valid TOML ({reason}). Write rule = "name" and moment = 12.'
        raise Mistake(ANSWER, int(at[1]) if at else len(text.splitlines()), cause) from None

    def mistake(key: str, cause: str) -> Mistake:
        start = rf"(?m)^[ \t\[\"']*{re.escape(key)}"
        at = re.search(start, text) or re.search(start, text, re.IGNORECASE)
        return Mistake(ANSWER, text.count("\n", 0, at.start() if at else 0) + 1, cause)

    spelled: dict[str, str] = {}
    for key in data:
        if (first := spelled.setdefault(key.lower(), key)) != key:
            raise mistake(key, f"both {first} and {key} are there. Keep one.")
    data = {key.lower(): value for key, value in data.items()}
    for key in sorted(data.keys() - vars(Diagnosis()).keys()):
        raise mistake(key, f"unknown key {key!r}. There are rule and moment.")
    rule = re.sub(r"[ -]", "_", str(data.get("rule", "")).strip().lower())
    if rule not in ("", NONE, *RULES):
        near = "".join(f" Did you mean {name}?" for name in get_close_matches(rule, RULES, n=1))
        raise mistake("rule", f"there is no rule {rule[:40]!r}.{near or ' README.md lists them.'}")
    if not (moment := re.fullmatch(r"#?([0-9]{1,9})", str(data.get("moment", 0)).strip())):
        raise mistake("moment", "the moment is its number on the timeline, as in moment = 12.")
    return Diagnosis(rule, int(moment[1]), str(data.get("case", "")))


def read_scenario(source: bytes) -> lab.Scenario:
    """A scenario within the limits, which has been seen to run on a sound runtime."""
    return _read_and_play(source)[0]


def _read_and_play(source: bytes) -> tuple[lab.Scenario, Record]:
    text = _decode(SCENARIO, source)
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise Mistake(SCENARIO, error.lineno, f"not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise Mistake(SCENARIO, 1, "nested too deeply, or has an endless number.") from None
    try:
        scenario = parse_scenario(data)
        for excess in _excesses(scenario):
            raise lab.ScenarioError(excess)
        return scenario, play(scenario)[0]
    except lab.ScenarioError as error:
        raise Mistake(SCENARIO, _line_of(str(error).partition(": ")[0], text), str(error)) from None
    except (OSError, ValueError, RecursionError) as error:  # Such as a name too long for a file.
        raise Mistake(SCENARIO, 1, f"it cannot be run ({type(error).__name__}).") from None


def _excesses(scenario: lab.Scenario) -> Iterator[str]:
    replies = [] if callable(scenario.model) else scenario.model
    if len(scenario.steps) > MAX_STEPS:
        yield f"steps[{MAX_STEPS}]: more than {MAX_STEPS} steps. Keep only what the fault needs."
    if len(replies) > MAX_REPLIES:
        yield f"model[{MAX_REPLIES}]: more than {MAX_REPLIES} replies."
    if sum(len(r.tool_calls) for r in replies if isinstance(r, lab.Reply)) > MAX_CALLS:
        yield f"model: more than {MAX_CALLS} calls."
    for index, tool in enumerate(scenario.tools):
        # A schema is compiled, and a pattern in it can take for ever.
        if isinstance(tool, lab.ScriptedTool) and tool.parameters != {"type": "object"}:
            yield f"tools[{index}].parameters: leave this out, as no fault needs a schema."


def _decode(file: str, source: bytes) -> str:
    if len(source) > MAX_BYTES:
        raise Mistake(file, 1, f"larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        text = source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise Mistake(file, line, "not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise Mistake(file, 1, "not UTF-8 text. Save it as UTF-8.")
    return "\n".join(re.split(r"\r\n?|\n", text))


def _line_of(place: str, text: str) -> int:
    """The line of a place such as `steps[2].hold` in JSON text, or of as much of it as is there."""
    # JSON is also a Python expression, but for its escapes, and Python's parser keeps lines.
    try:
        node = ast.parse("(" + re.sub(r"\\.", "", text) + ")", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):  # It is nested too deeply for that parser.
        return 1
    for wanted in re.findall(r"[^.\[\]]+", place):
        if isinstance(node, ast.List):
            node = {str(index): item for index, item in enumerate(node.elts)}.get(wanted, node)
        elif isinstance(node, ast.Dict):
            keys = (ast.literal_eval(key) for key in node.keys if key)
            node = dict(zip(keys, node.values, strict=True)).get(wanted, node)
    return node.lineno


def mark(truth: Truth, answer_source: bytes, scenario_source: bytes) -> list[Part]:
    try:
        answer = read_answer(answer_source)
    except Mistake as mistake:
        return _all(0, str(mistake))
    if answer.rule == NONE and not truth.fault:
        return _all(1, "Right: this runtime keeps every rule.")
    if answer.rule not in truth.first:  # One wording, or a wrong guess would still be a clue.
        wrong = "That is not what the evidence shows. The rest counts once the rule is right."
        return _all(0, wrong if answer.rule else f"Name one in {ANSWER}.")
    return [
        Part("rule", POINTS["rule"], f"Right: {answer.rule} is broken."),
        _mark_moment(truth, answer),
        _mark_scenario(truth.fault, answer.rule, scenario_source),
    ]


def _all(share: int, comment: str) -> list[Part]:
    comments = [comment, "", ""]
    return [Part(name, share * POINTS[name], c) for name, c in zip(POINTS, comments, strict=True)]


def _mark_moment(truth: Truth, answer: Diagnosis) -> Part:
    if answer.moment in truth.first[answer.rule]:
        return Part("moment", POINTS["moment"], f"Right: it first shows at #{answer.moment}.")
    if answer.moment in truth.near[answer.rule]:
        return Part("moment", 1, f"It shows at #{answer.moment}, but not for the first time.")
    if not answer.moment:
        return Part("moment", 0, f"Give its number in {ANSWER}.")
    kind = RULES[answer.rule].shows_at
    return Part("moment", 0, f"It does not show at #{answer.moment}. Look for {kind}.")


def sound_run(source: bytes, rule: str) -> lab.Scenario:
    """The scenario, unless it has a mistake or breaks the rule whatever the runtime."""
    scenario, record = _read_and_play(source)
    for breach in breaches(record).get(rule, [])[:1]:
        raise NanocoreError(f"It breaks {rule} on a sound runtime too: {breach.why}")
    return scenario


def _mark_scenario(fault: str, rule: str, source: bytes) -> Part:
    if not source.strip():
        return Part("scenario", 0, f"{SCENARIO} is missing or empty.")
    try:
        found = breaches(play(sound_run(source, rule), fault)[0]).get(rule)
    except NanocoreError as error:
        return Part("scenario", 0, str(error))
    if not found:
        return Part("scenario", 0, f"It runs, but the faulty runtime keeps {rule} in it.")
    return Part("scenario", POINTS["scenario"], f"Right: {found[0].why}")
