"""The questions that judges ask of a record. A judge accuses only on what the record shows."""

from itertools import takewhile

from nanocore.audit.rules.model import Model, mark, text_of
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import AssistantMessage, ToolCall, ToolMessage
from nanocore.pairing import find_faults
from nanocore.record import (
    Crashed,
    Failure,
    Moment,
    Note,
    Received,
    Record,
    Request,
    Response,
    Sent,
    ToolStart,
)
from nanocore.record.record import M

STDERR = "stderr: "
NO_HISTORY = "it keeps no history"
NO_TOOLS = "it offered no tools"


class Broken(Exception):
    def __init__(self, moment: Moment, reason: str) -> None:
        super().__init__(reason)
        self.moment, self.reason = moment, reason


class NotApplicable(Exception):
    """The run never came to the situation that the rule is about."""


class Seen:
    def __init__(self, record: Record, model: Model) -> None:
        self.record, self.model = record, model

    def after(self, moment: Moment, kind: type[M]) -> list[M]:
        """The moments of one kind that came later."""
        later = takewhile(lambda other: other is not moment, reversed(self.record.moments))
        return Record(tuple(later)[::-1]).of(kind)

    def received(self, question: str) -> Received:
        for moment in self.record.of(Received):
            if moment.text == question:
                return moment
        raise NotApplicable("the run ended before every message was sent")

    def requests(self, question: str) -> list[Request]:
        """The requests that were about a question, without side requests."""
        later = self.after(self.received(question), Request)
        return [request for request in later if self.model.topic_of(request) == mark(question)]

    def asked(self, question: str) -> list[Request]:
        """The same, where there is nothing to judge without one."""
        if requests := self.requests(question):
            return requests
        raise NotApplicable("a message never reached the model")

    def went_on(self, question: str, after_what: str) -> list[Request]:
        """The same, where it is a fault that there is none."""
        if requests := self.requests(question):
            return requests
        if any(has(request, question) for request in self.record.of(Request)):
            raise NotApplicable("a message reached the model, but without the tools")
        raise Broken(self.end(question), f"After {after_what}, a message never reached the model.")

    def end(self, question: str) -> Moment:
        """The reply to a question or, if none came, the last that was seen of its turn."""
        received = self.received(question)
        turn = [m for m in self.record.moments if m.turn == received.turn] if received.turn else []
        replies = [m for m in turn or self.after(received, Sent) if isinstance(m, Sent)]
        return replies[0] if replies else (turn or [received])[-1]

    def replied(self, question: str, answer: str) -> bool:
        end = self.end(question)
        return isinstance(end, Sent) and not end.failed and mark(answer) in unwrapped(end.text)

    def stderr(self) -> list[Note]:
        return [note for note in self.record.of(Note) if note.text.startswith(STDERR)]

    def failures(self, question: str, status: int | None) -> list[tuple[Request, Failure]]:
        """Each request about a question that failed so. There is at least one."""
        requests = {request.number: request for request in self.asked(question)}
        failed = (f for f in self.record.of(Failure) if f.error and f.status == status)
        if found := [(requests[f.number], f) for f in failed if f.number in requests]:
            return found
        raise NotApplicable("it never came to the request that fails")

    def called(self, call: ToolCall) -> Response:
        """The reply in which the model made a call."""
        for response in self.record.of(Response):
            if any(made.id == call.id for made in response.reply.tool_calls):
                return response
        offered = any(map(self.model.offers_tools, self.record.of(Request)))
        raise NotApplicable("a message never reached the model" if offered else NO_TOOLS)

    def runs(self, tool: ScriptedTool) -> list[ToolStart]:
        return [start for start in self.record.of(ToolStart) if start.name == tool.name]

    def crash(self) -> Crashed:
        return self.record.of(Crashed)[0]

    def expect_valid(self, since: Moment) -> None:
        """Every later request is one that a hosted provider would take."""
        errors = {failure.number: failure.error for failure in self.record.of(Failure)}
        for request in self.after(since, Request):
            problem = None if request.messages else errors.get(request.number)
            for index, fault in find_faults(request.messages)[:1]:
                problem = f"messages[{index}] {fault}"
            if problem:
                raise Broken(request, f"Request {request.number} is invalid: {problem}.")


def has(request: Request, *texts: str) -> bool:
    """A request has these texts, in whatever role and wrapping."""
    said = text_of(request.messages)
    return all(mark(text) in said for text in texts)


def unwrapped(printed: str) -> str:
    """A program may break its lines anywhere, even inside a word."""
    return "".join(printed.split())


def result_of(call: ToolCall, request: Request) -> str:
    """What a request gives as a call's result. An agent may give the call an id of its own."""
    ids = {call.id}
    for message in request.messages:
        if isinstance(message, AssistantMessage):
            ids |= {
                c.id for c in message.tool_calls if mark(call.arguments_text) in str(c.arguments)
            }
    results = (m for m in request.messages if isinstance(m, ToolMessage) and m.tool_call_id in ids)
    return "\n".join(result.content for result in results)
