"""Whether a run came to the situation that its rule is about. The properties judge the rest."""

from nanocore.audit.properties.calls import Call
from nanocore.audit.properties.notes import NOT_SERVED
from nanocore.audit.properties.property import CannotJudge
from nanocore.audit.properties.run import Run
from nanocore.audit.properties.text import shows, text_of
from nanocore.audit.rules.model import Model, code_word
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import ToolCall
from nanocore.record import Crashed, Failure, Moment, Note, Received, Request, Sent, ToolStart
from nanocore.record.record import M

NO_HISTORY = "it keeps no history"
RIGHT_PATH = "POST to your format's path, such as chat/completions."
NO_TOOLS = "it offered no tools"
OWN_TOOLS = "it offered only tools of its own"


class Unmet(Exception):
    """The agent did not do what the case needs of it."""

    def __init__(self, moment: Moment, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.moment, self.reason, self.fix = moment, reason, fix


class Trial:
    """One run of a case."""

    def __init__(self, run: Run, model: Model) -> None:
        self.run, self.model = run, model

    def after(self, moment: Moment, kind: type[M]) -> list[M]:
        """The moments of one kind that came later."""
        at = self.run.number_of(moment)
        return [later for later in self.run.of(kind) if self.run.number_of(later) > at]

    def received(self, question: str) -> Received:
        for moment in self.run.of(Received):
            if moment.text == question:
                return moment
        raise CannotJudge("the run ended before every message was sent")

    def requests(self, question: str) -> list[Request]:
        """The requests that were about a question, without side requests."""
        later = self.after(self.received(question), Request)
        return [each for each in later if self.model.question_of(each) == code_word(question)]

    def asked(self, question: str) -> list[Request]:
        """The same, where there is nothing to judge without one."""
        if requests := self.requests(question):
            return requests
        raise CannotJudge("a message never reached the model")

    def went_on(self, question: str, after_what: str) -> list[Request]:
        """The same, where it is a fault that there is none."""
        if requests := self.requests(question):
            return requests
        if any(mentions(request, question) for request in self.run.of(Request)):
            raise CannotJudge("a message reached the model, but without the tools")
        if not self.run.of(Request):
            paths = (note.text for note in self.run.of(Note) if note.text.startswith(NOT_SERVED))
            fix = next((f"It {path}. {RIGHT_PATH}" for path in paths), "Send it the message.")
            raise Unmet(self.end(question), "The model was never asked.", fix)
        reason = f"After {after_what}, a message never reached the model."
        raise Unmet(self.end(question), reason, "Leave a chat usable, however its last turn ended.")

    def end(self, question: str) -> Moment:
        """The reply to a question or, if none came, the last that was seen of its turn."""
        received, moments = self.received(question), self.run.record.moments
        turn = [m for m in moments if m.turn == received.turn] if received.turn else []
        replies = [m for m in turn or self.after(received, Sent) if isinstance(m, Sent)]
        return replies[0] if replies else (turn or [received])[-1]

    def replied(self, question: str, answer: str) -> bool:
        end = self.end(question)
        if not isinstance(end, Sent) or end.failed:
            return False
        return shows(end.text, answer) or any(turn.had_rewritten(answer) for turn in self.run.turns)

    def failure(self, question: str, status: int | None) -> tuple[Request, Failure]:
        """The first request about a question that failed so."""
        requests = {request.number: request for request in self.asked(question)}
        for failure in self.run.of(Failure):
            if failure.error and failure.status == status and failure.number in requests:
                return requests[failure.number], failure
        raise CannotJudge("it never came to the request that fails")

    def called(self, call: ToolCall) -> Call:
        """What became of a call that the model was to make."""
        if made := next((each for each in self.run.calls if each.made.id == call.id), None):
            return made
        requests = self.run.of(Request)
        if any(map(self.model.offers_tools, requests)):
            raise CannotJudge("a message never reached the model")
        if any(request.tools for request in requests):
            advice = "Give it those at NANOCORE_MCP_URL, or name one with --tool"
            raise CannotJudge(f"{OWN_TOOLS}. {advice}")
        raise CannotJudge(NO_TOOLS)

    def counted(self, call: ToolCall) -> Call:
        """The same, where there is nothing to judge unless each of its runs is seen."""
        made, own = self.called(call), self.model.own
        if made.name in own.names and made.name not in own.reporting:
            raise CannotJudge(f"{made.name} reported no run to NANOCORE_EFFECT_URL")
        return made

    def first_call(self) -> Call | None:
        """A case with calls in it says nothing of an agent that never got one."""
        lines = (line for topic in self.model.topics.values() for line in topic.lines)
        wanted = (call for line in lines for call in getattr(line, "tool_calls", ()))
        return next(map(self.counted, wanted), None)

    def runs(self, tool: ScriptedTool) -> list[ToolStart]:
        return [start for start in self.run.of(ToolStart) if start.name == tool.name]

    def crash(self) -> Crashed:
        if crashes := self.run.of(Crashed):
            return crashes[0]
        raise CannotJudge("the run ended before the kill")


def mentions(request: Request, *texts: str) -> bool:
    """A request has the code words of these texts, in whatever role and wrapping."""
    said = text_of(*request.messages)
    return all(code_word(text) in said for text in texts)
