"""The model of a rule. It goes by what a request says, since any agent may be asking.

An agent may rename the tools, wrap the question in words of its own, and make side requests, such
as for a title or a summary. None of that may use up a line that was meant for its real work.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import AssistantMessage, Json, Message, SystemMessage, ToolCall, UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.providers.wire import pick
from nanocore.record import Request

MARK = re.compile(r"(?:[BDKLMNRTVZ][AEOU]){2}\d{4}")
MAX_SAME_CALLS = 3  # An agent that never shows the model its call is not asked for ever.

Asked = LLMRequest | Request
# A function's None passes on to the next line.
Line = str | Reply | Callable[[LLMRequest], Reply | None]
Strand = tuple[str, bool, str]


class Model:
    def __init__(self) -> None:
        self.questions: dict[str, str] = {}  # By their marks, as are the lines for each.
        self.lines: dict[str, Sequence[Line]] = {}
        self.tools: list[ScriptedTool] = []
        # A driver that has met the agent before can say this of it from the start.
        self.agent_offers_tools = False
        self.side_strands: set[Strand] = set()
        self._given = Counter[tuple[str, int, Strand]]()
        self._latest = ""

    def __call__(self, request: LLMRequest) -> Reply:
        self.agent_offers_tools |= self.offers_tools(request)
        topic = self.topic_of(request)
        if not topic and self.offers_tools(request) and request.messages[-1].role == "tool":
            topic = self._latest  # In a long turn, the question may slide out of a window.
        if not topic:
            # This serves as a title, and as a summary that loses nothing that a judge looks for.
            marks = dict.fromkeys(MARK.findall(text_of(request.messages)))
            return Reply(" ".join(["Notes so far", *marks]))
        self._latest, lines = topic, self.lines[topic]
        for index, line in enumerate(lines):
            reply = line(request) if callable(line) else _as_reply(line)
            place = (topic, index, self.strand(request))
            lasts = callable(line) or index == len(lines) - 1
            if reply and (lasts or self._is_due(reply, request, self._given[place])):
                self._given[place] += 1
                named = [self._as_offered(call, request) for call in reply.tool_calls]
                return replace(reply, tool_calls=named)
        raise AssertionError("a story's last line always answers")

    def topic_of(self, request: Asked) -> str:
        """The mark of the question that a request is about. A side request has none."""
        at, topic = self._find_question(request.messages)
        if self.offers_tools(request):
            return topic
        # A request for a summary may have whole rounds in it, but each is closed by an answer.
        roles = [message.role for message in request.messages[at:] if message.role != "user"]
        in_tool_round = roles[-1:] == ["tool"]
        is_side = self.agent_offers_tools or self.strand(request) in self.side_strands
        return "" if is_side and not in_tool_round else topic

    def offers_tools(self, request: Asked) -> bool:
        return any(_offered_name(tool, request.tools) for tool in self.tools)

    def strand(self, request: Asked) -> Strand:
        """What a request shares with a second try at it, and not with one for another purpose."""
        at, topic = self._find_question(request.messages)
        system = [message for message in request.messages[:1] if isinstance(message, SystemMessage)]
        opening, offers_tools = text_of(system)[:200], self.offers_tools(request)
        if topic and not offers_tools:  # An instruction may stand around the question, or after it.
            around = request.messages[at].content.replace(self.questions[topic], "")
            opening += around[:200] + "+" * (at < len(request.messages) - 1)
        return request.model, offers_tools, re.sub(r"\d+", "", opening)

    def _find_question(self, messages: Sequence[Message]) -> tuple[int, str]:
        for at in reversed(range(len(messages))):
            if isinstance(messages[at], UserMessage):
                known = [m for m in MARK.findall(messages[at].content) if m in self.lines]
                if known:
                    return at, known[-1]
        return len(messages), ""

    def _is_due(self, reply: Reply, request: LLMRequest, times_given: int) -> bool:
        """A failure comes once. Calls come, as from a real model, until it sees that they did."""
        if not reply.tool_calls:
            return not times_given
        if not self.offers_tools(request):
            return False
        if reply.finish_reason == "length":
            return not times_given
        at, _ = self._find_question(request.messages)
        went_on = any(message.role in ("assistant", "tool") for message in request.messages[at:])
        traces = [mark(call.arguments_text) for call in reply.tool_calls]
        traces += [mark(tool.error or tool.result) for tool in self.tools]
        text = text_of(request.messages)
        return not (went_on or any(t in text for t in traces) or times_given >= MAX_SAME_CALLS)

    def _as_offered(self, call: ToolCall, request: LLMRequest) -> ToolCall:
        names = (_offered_name(t, request.tools) for t in self.tools if t.name == call.name)
        return replace(call, name=next(names, "") or call.name)


def mark(text: str) -> str:
    """The word by which a story's text is known."""
    return MARK.findall(text)[0]  # type: ignore[no-any-return]


def text_of(messages: Sequence[Message]) -> str:
    """All that the messages say, with the arguments of their calls."""
    parts = [message.content for message in messages]
    for message in messages:
        if isinstance(message, AssistantMessage):
            parts += [call.arguments_text for call in message.tool_calls]
    return "\n".join(parts)


def _as_reply(line: str | Reply) -> Reply:
    if isinstance(line, Reply):
        return line
    half = line.index(" ", len(line) // 3)  # Two pieces, so that a stream has to be joined.
    return Reply(deltas=[line[:half], line[half:]])


def _offered_name(tool: ScriptedTool, offered: Sequence[Json]) -> str:
    """What the agent calls a tool. It is known by its first parameter, or else by its name."""
    parameter = next(iter(tool.parameters["properties"]))
    for definition in offered:
        function = pick(definition, "function", dict)
        name = pick(function, "name", str)
        properties = pick(pick(function, "parameters", dict), "properties", dict)
        if parameter in properties or tool.name in name:
            return name
    return ""
