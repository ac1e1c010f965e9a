"""The model of a case. It goes by what a request says, since any agent may be asking.

An agent may rename the tools, wrap the question in words of its own, and make side requests, such
as for a title or a summary. None of that may use up a line that was meant for its real work.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from nanocore.audit.properties.calls import schemas
from nanocore.audit.properties.sides import asks_for_a_summary
from nanocore.audit.properties.text import text_of
from nanocore.audit.rules.own_tools import OwnTools
from nanocore.audit.staging.points import KILL
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import CHARS_PER_TOKEN, AssistantMessage, Json, Message, ToolCall
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.providers.wire import pick
from nanocore.record import Request

CODE_WORD = re.compile(r"[BDKLMNRTVZ][AEOU][BDKLMNRTVZ][AEOU]\d{4}")
MAX_SAME_CALLS = 3  # An agent that never shows the model its call is not asked for ever.
TOO_LONG = (
    "This model's maximum context length is {} tokens. However, your messages resulted in {}"
    " tokens. Please reduce the length of the messages."
)


@dataclass(frozen=True, eq=False)
class Kill:
    """In place of a reply: the agent is killed while it waits for this request."""


Asked = LLMRequest | Request
# A function's None passes on to the next line.
Line = str | Reply | Kill | Callable[[LLMRequest], Reply | None]
Purpose = tuple[str, bool, str]


@dataclass
class Topic:
    """A question, and what the model does about it."""

    question: str
    lines: Sequence[Line]
    # Used up by requests for a summary while this is the latest question. Text is added to the
    # summary, and a reply takes its place.
    summaries: list[str | Reply | Kill] = field(default_factory=list)
    summarised: str = ""  # The code words of those requests.
    is_answered: bool = False
    given: Counter[tuple[int, Purpose]] = field(default_factory=Counter, init=False)  # By line.


class Model:
    def __init__(self) -> None:
        self.topics: dict[str, Topic] = {}  # By the question's code word.
        self.tools: list[ScriptedTool] = []
        self.context_chars: int | None = None  # Beside the agent's first system prompt.
        # A driver that has met the agent before can say this of it from the start.
        self.agent_offers_tools = False
        self.side_purposes: set[Purpose] = set()
        self.own = OwnTools((), set())
        self.tools_are_given = True  # Until then, a tool that looks like ours is the agent's own.
        self.used: list[Line] = []
        self._latest = ""
        self._prompt_chars: int | None = None

    def hear(self, question: str) -> None:
        """The stage tells of each message as it is sent."""
        self._latest = code_word(question)

    def topic_of(self, request: LLMRequest) -> str:
        """The stage asks this once for each request, and passes the point `topic:NAME`."""
        self.agent_offers_tools |= self.offers_tools(request)
        word = self._word_for(request)
        if word:
            lines = ((n, line) for n, line in enumerate(self.topics[word].lines))
            due = next((each for each in lines if self._is_due(word, each[0], request)), None)
            if due and isinstance(due[1], Kill):
                self._use(word, due[0], request)
                return KILL.removeprefix("topic:")
        elif (waiting := self._summary_lines()) and isinstance(waiting[0], Kill):
            self.used.append(waiting.pop(0))
            return KILL.removeprefix("topic:")
        return word

    def __call__(self, request: LLMRequest) -> Reply:
        if refusal := self._refuse_if_too_long(request):
            return refusal
        if not (word := self._word_for(request)):
            return self._summary(request)
        topic = self.topics[word]
        for index, line in enumerate(topic.lines):
            if isinstance(line, Kill) or not self._is_due(word, index, request):
                continue
            if reply := line(request) if callable(line) else _as_reply(line):
                self._use(word, index, request)
                topic.is_answered |= index == len(topic.lines) - 1
                named = [self._as_offered(call, request) for call in reply.tool_calls]
                return replace(reply, tool_calls=named) if named else reply
        return Reply("There is nothing more to say.")

    def question_of(self, request: Asked) -> str:
        """The code word of the question that a request is about. A side request has none."""
        at, word = self._find_question(request.messages)
        if word and asks_for_a_summary(request, word):
            return ""
        if self.offers_tools(request):
            return word
        # A request for a summary may have whole rounds in it, but each is closed by an answer.
        roles = [message.role for message in request.messages[at:] if message.role != "user"]
        in_tool_round = roles[-1:] == ["tool"]
        is_side = self.agent_offers_tools or self.purpose(request) in self.side_purposes
        return "" if is_side and not in_tool_round else word

    def offers_tools(self, request: Asked) -> bool:
        if self.own.names:
            return bool(self.own.among(request.tools))
        return self.tools_are_given and any(_offered_name(t, request.tools) for t in self.tools)

    def purpose(self, request: Asked) -> Purpose:
        """A key that groups a request with its retries."""
        if self.offers_tools(request):
            return "", True, ""
        at, word = self._find_question(request.messages)
        opening = "".join(m.content[:200] for m in request.messages[:1] if m.role == "system")
        if word:  # An instruction may stand around the question, or after it.
            opening += request.messages[at].content.replace(self.topics[word].question, "")[:200]
            opening += "+" if at < len(request.messages) - 1 else ""
        return request.model, False, re.sub(r"\d+", "", opening)

    def _word_for(self, request: LLMRequest) -> str:
        """In a long turn, the question itself may have been left out."""
        word = self.question_of(request)
        is_work = self.offers_tools(request) and not asks_for_a_summary(request, self._latest)
        if not word and [m.role for m in request.messages if m.role != "system"] == ["user"]:
            is_work &= bool(CODE_WORD.search(text_of(*request.messages)))  # Else it is a warm-up.
        return word or (self._latest if is_work and self._latest in self.topics else "")

    def _find_question(self, messages: Sequence[Message]) -> tuple[int, str]:
        """The newest since the last answer. A note after it may quote an older one."""
        found: list[tuple[int, int, str]] = []
        for at in reversed(range(len(messages))):
            if (message := messages[at]).role == "user":
                found += [(n, at, w) for n, w in enumerate(self.topics) if w in message.content]
            elif found and isinstance(message, AssistantMessage) and not message.tool_calls:
                break
        return max(found)[1:] if found else (len(messages), "")

    def _use(self, word: str, index: int, request: LLMRequest) -> None:
        self.topics[word].given[index, self.purpose(request)] += 1
        self.used.append(self.topics[word].lines[index])

    def _is_due(self, word: str, index: int, request: LLMRequest) -> bool:
        """A failure comes once. Calls come, as from a real model, until it sees that they did."""
        topic = self.topics[word]
        line, times_given = topic.lines[index], topic.given[index, self.purpose(request)]
        if callable(line) or index == len(topic.lines) - 1:
            return True
        if not (isinstance(line, Reply) and line.tool_calls):
            return not times_given
        if topic.is_answered or not self.offers_tools(request):
            return False
        if not times_given or not _is_whole(line):
            return not times_given
        at, _ = self._find_question(request.messages)
        rounds = sum(
            isinstance(m, AssistantMessage) and bool(m.tool_calls) for m in request.messages[at:]
        )
        earlier = sum(
            isinstance(e, Reply) and bool(e.tool_calls) and _is_whole(e)
            for e in topic.lines[:index]
        )
        if rounds > earlier or times_given >= MAX_SAME_CALLS:
            return False
        # Nor does it go back to a call that gave way to later ones, or went into a summary.
        text = text_of(*request.messages) + topic.summarised
        made = (call for each in topic.lines[index:] for call in getattr(each, "tool_calls", ()))
        return not any(trace in text for call in made for trace in self._traces(call))

    def _traces(self, call: ToolCall) -> list[str]:
        """The words by which a request shows that a call was made."""
        texts = [call.arguments_text]
        for tool in (tool for tool in self.tools if tool.name == call.name):
            runs = [run for run in tool.runs if run.arguments == call.arguments]
            texts += [each.error or each.result for each in runs] or [tool.error or tool.result]
        return [code_word(text) for text in texts if text]

    def _as_offered(self, call: ToolCall, request: LLMRequest) -> ToolCall:
        if not (tool := next((each for each in self.tools if each.name == call.name), None)):
            return call
        if self.own.names:
            word = CODE_WORD.search(call.arguments_text)
            return self.own.stand_in(call, tool, word[0] if word else call.id, request.tools)
        return replace(call, name=_offered_name(tool, request.tools) or call.name)

    def _refuse_if_too_long(self, request: LLMRequest) -> Reply | None:
        if self.context_chars is None:
            return None
        if self._prompt_chars is None:
            self._prompt_chars = sum(len(m.content) for m in request.messages if m.role == "system")
        limit, size = self.context_chars + self._prompt_chars, len(text_of(*request.messages))
        if size <= limit:
            return None
        return too_long(limit // CHARS_PER_TOKEN, size // CHARS_PER_TOKEN + 1)

    def _summary_lines(self) -> list[str | Reply | Kill]:
        return self.topics[self._latest].summaries if self._latest in self.topics else []

    def _summary(self, request: LLMRequest) -> Reply:
        """This serves as a title too. It has each code word, so it loses nothing that matters."""
        words = " ".join(dict.fromkeys(CODE_WORD.findall(text_of(*request.messages))))
        text = f"Notes {zlib.crc32(words.encode()):x} so far: {words}"
        waiting = self._summary_lines()
        if topic := self.topics.get(self._latest):
            topic.summarised += f" {words}"
        if not waiting or isinstance(line := waiting[0], Kill):
            return Reply(text)
        self.used.append(waiting.pop(0))
        return Reply(text + line) if isinstance(line, str) else line


def too_long(limit: int, size: int) -> Reply:
    return Reply(error=TOO_LONG.format(limit, size), status=400, code="context_length_exceeded")


def code_word(text: str) -> str:
    """A word like KEMU4821, by which a text is known however it is sent. Or else all the text."""
    return found[0] if (found := CODE_WORD.search(text)) else text


def _is_whole(reply: Reply) -> bool:
    breaks = getattr(reply, "break_at", None) is not None or getattr(reply, "stalls", False)
    return not (breaks or reply.error or reply.finish_reason)


def _as_reply(line: str | Reply) -> Reply:
    if isinstance(line, Reply):
        return line
    half = max(line.find(" ", len(line) // 3), 0)  # Two pieces, so that a stream has to be joined.
    return Reply(deltas=[line[:half], line[half:]])


def _offered_name(tool: ScriptedTool, offered: Sequence[Json]) -> str:
    """What the agent calls a tool. Its name may have changed, but not its first parameter."""
    first = next(iter(tool.parameters.get("properties", ())), "")
    names = [
        name
        for name, schema in schemas(offered).items()
        if not first or first in pick(schema, "properties", dict)
        if tool.name in name or first.endswith("_ref")
    ]
    return min(names, key=lambda name: (tool.name not in name, len(name)), default="")
