"""Plays a record back to its agent, and refuses any request that the record does not have."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from nanocore.audit.staging.model import OpenRequest, WatchedModel, WireReply
from nanocore.audit.staging.points import Points
from nanocore.errors import NanocoreError
from nanocore.messages import AssistantMessage, Json, Message
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.record import Failure, Record, Recorder, Request, Response, ToolEnd, ToolStart
from nanocore.record.inference import complete, definitions
from nanocore.security.secrets import redact
from nanocore.tools.base import Tool, ToolError

_MONTH = r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
IDS_AND_TIMES = (
    r"\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b|\b(?=\d*[a-f])[\da-f]{16,}\b"
    r"|\b(call|toolu|fc|msg|resp|conv|req)_[A-Za-z\d]{16,}"
    r"|\b\d{4}-\d\d-\d\d|(?<!\d)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M|Z|[+-]\d\d:?\d\d)?"
    rf"|\b({_MONTH} \d\d?,?|\d\d? {_MONTH}) \d{{4}}|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
)
# A body's fields that are compared as messages and tools, and then those that only hold ids.
NO_OPTIONS = {"model", "messages", "input", "system", "instructions", "tools", "metadata", "user"}
NO_OPTIONS |= {"previous_response_id", "conversation", "prompt_cache_key", "safety_identifier"}
ANYTHING = "…"
QUOTED = re.compile(r"the server answered .*?\((.*)\)\. ")  # Ours, around the provider's words.

Lines = tuple[tuple[str, ...], ...]  # A request's messages, its tools and its options.


class Replay(WatchedModel):
    """Each recorded request is answered once, in any order, since chats may overlap."""

    is_verbatim = True

    def __init__(
        self,
        record: Record,
        recorder: Recorder,
        ignore: Sequence[re.Pattern[str]] = (),
        on_difference: Callable[[str], object] = lambda _: None,
    ) -> None:
        super().__init__((), recorder, Points())
        self._record, self._on_difference = record, on_difference
        self._ignored = [*ignore, re.compile(IDS_AND_TIMES)]
        self._blurred = lru_cache(100_000)(self._blur)  # Each request repeats the conversation.
        self._requests = [request for request in record.of(Request) if request.messages]
        if not self._requests:
            raise NanocoreError("The record has no request to replay.")
        self._has_options = all(request.body for request in self._requests)
        self._outcomes = {m.number: m for m in record.moments if isinstance(m, Response | Failure)}
        self._unused = defaultdict[Lines, deque[int]](deque)
        for request in self._requests:
            self._unused[self._lines(request, request.body)].append(request.number)

    async def ask(self, exchange: OpenRequest, request: LLMRequest, truncates: bool) -> Reply:
        lines = self._lines(exchange.request, exchange.body)
        if numbers := self._unused.get(lines):
            return _as_reply(self._outcomes.get(numbers.popleft()))
        self._on_difference(reason := self._why_not(lines))
        return Reply(error=reason, status=400, code="not_in_the_record")

    def tools(self, names: re.Pattern[str]) -> dict[str, Tool]:
        """The recorded tools with such names. The pattern's first group is the name to serve."""
        record = complete(self._record)
        ends = {end.number: end for end in record.of(ToolEnd)}
        tools: dict[str, Tool] = {}
        for name, definition in definitions(self._requests).items():
            if found := names.fullmatch(name):
                starts = (start for start in record.of(ToolStart) if start.name == name)
                runs = [(start.arguments, ends.get(start.number)) for start in starts]
                name = next(filter(None, found.groups()), name)
                tools[name] = _RecordedTool(definition | {"name": name}, runs, self._blurred)
        return tools

    def _lines(self, request: Request | LLMRequest, body: Json) -> Lines:
        offered = sorted(definitions([request]).items())
        tools = (f"tool {name}: {_text(definition)}" for name, definition in offered)
        options = {name: body[name] for name in body.keys() - NO_OPTIONS if self._has_options}
        options["model"] = request.model
        settings = (f"{name}: {_text(options[name])}" for name in sorted(options))
        parts = map(_line, request.messages), tools, settings
        return tuple(tuple(filter(ANYTHING.__ne__, map(self._blurred, part))) for part in parts)

    def _blur(self, text: str) -> str:
        text = redact(text)  # As it was when it was recorded.
        for pattern in self._ignored:
            text = pattern.sub(ANYTHING, text)
        return text

    def _why_not(self, lines: Lines) -> str:
        if lines in self._unused:
            return "This request was replayed already. Start the server again for another run."
        left = [(numbers[0], theirs) for theirs, numbers in self._unused.items() if numbers]
        if not left:
            return f"The record ends after {len(self._requests)} request(s), and this is another."
        # The nearest is the earliest of those whose messages go the same way for longest.
        number, theirs = max(sorted(left), key=lambda one: _shared(one[1][0], lines[0]))
        pairs = enumerate(zip(theirs, lines, strict=True))
        part, index = next((n, _shared(*two)) for n, two in pairs if two[0] != two[1])
        was, now = ("".join(one[part][index : index + 1]) for one in (theirs, lines))
        place = (f"messages[{index}]", "a tool", "an option")[part]
        start = max(_shared(was, now) - 60, 0)
        was, now = (repr(text[start : start + 140]) if text else "nothing" for text in (was, now))
        return f"This differs from request {number} of the record, at {place}: {now}, not {was}."


class _RecordedTool(Tool):
    def __init__(
        self, definition: Json, runs: list[tuple[Json, ToolEnd | None]], blur: Callable[[str], str]
    ) -> None:
        self.name, self.description = definition["name"], definition.get("description", "")
        self.parameters = definition.get("parameters") or self.parameters
        self._runs, self._blur = runs, blur

    async def execute(self, /, **arguments: Any) -> str:
        wanted = self._blur(_text(arguments))
        alike = [run for run in self._runs if self._blur(_text(run[0])) == wanted]
        if not alike:
            raise ToolError(f"The record has no further run of {self.name} with these arguments.")
        self._runs.remove(run := min(alike, key=lambda run: run[0] != arguments))
        if (end := run[1]) and end.outcome == "finished":
            return end.result
        raise ToolError(end.result if end else "The recorded run never ended.")


def _as_reply(outcome: Response | Failure | None) -> Reply:
    match outcome:
        case Response(reply=r):
            return Reply(r.content, r.tool_calls, (), r.reasoning_content, r.usage, r.finish_reason)
        case Failure(_, str(error), status, code, wait, shown):
            error = quoted[1] if (quoted := QUOTED.match(error)) else error
            return Reply(shown, error=error, status=status, code=code, retry_after=wait)
    return WireReply(stalls=True)  # The agent stopped waiting, or was killed.


def _line(message: Message) -> str:
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    said = (f" [{call.name} {_text(call.arguments)}]" for call in calls)
    return f"{message.role}: {message.content}{''.join(said)}"


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of the start that they have in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
