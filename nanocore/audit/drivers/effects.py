"""A program's own tool reports a run here, and then meets what the case has in store for it."""

from dataclasses import replace

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from nanocore.audit.formats.fields import is_too_deep
from nanocore.audit.formats.sending import as_json
from nanocore.audit.properties.run import Run
from nanocore.audit.properties.text import tells_of_failure
from nanocore.audit.rules.case import Case
from nanocore.audit.served.server import read_body, send_answer
from nanocore.audit.staging.stage import FixedTool, ReplyLost, Stage
from nanocore.messages import Json, ToolCall
from nanocore.providers.wire import decode, pick
from nanocore.record import Record, ToolEnd, ToolStart

SHAPE = 'POST JSON to NANOCORE_EFFECT_URL, as {"name": "refund", "arguments": {"amount": 5}}.'


class Effects:
    def __init__(self, case: Case, stage: Stage) -> None:
        self._own, self._stage = case.model.own, stage
        self._tools = {tool.name: FixedTool(tool, stage.points) for tool in case.model.tools}
        self._reported: list[ToolCall] = []
        self._refused: set[int] = set()  # The runs that were answered with an error.
        self.mistake = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw = await read_body(Request(scope, receive))
        match decode(raw.decode(errors="replace")):
            case {"name": str(name), "arguments": dict(arguments)} as it if not is_too_deep(it):
                status, error = await self._run(name, arguments)
            case _:
                self.mistake = f"A tool reported {raw[:200].decode(errors='replace')!r}. {SHAPE}"
                status, error = 400, SHAPE
        await send_answer(as_json(status, {"error": error} if error else {}), send)

    async def _run(self, name: str, arguments: Json) -> tuple[int, str]:
        recorder = self._stage.recorder
        self._own.reporting.add(name)
        number = recorder.add(ToolStart(recorder.count("tool"), name, arguments)).number
        end = ToolEnd(number, name, outcome="cancelled")
        try:
            if ours := self._call_for(name, arguments):
                await self._stage.points.reach(f"tool:{ours.name}")
                await self._tools[ours.name].execute(**pick(vars(ours), "arguments", dict))
            end = ToolEnd(number, name)
        except Exception as failure:
            self._refused.add(number)
            if isinstance(failure, ReplyLost):
                return 504, str(failure)
            end = ToolEnd(number, name, str(failure), "raised")
            return 500, str(failure)
        finally:
            recorder.add(end)
        return 200, ""

    def _call_for(self, name: str, arguments: Json) -> ToolCall | None:
        """The case's call that is most like this run. Among equals, the first that has not run."""

        def likeness(pair: tuple[ToolCall, ToolCall]) -> tuple[bool, int, bool]:
            ours, theirs = pair
            wanted = pick(vars(theirs), "arguments", dict).items()
            same = sum(arguments.get(each) == value for each, value in wanted)
            return theirs.name == name, same, ours not in self._reported

        if not self._own.made:
            return None
        self._reported.append(max(self._own.made.values(), key=likeness)[0])
        return self._reported[-1]

    def with_results(self, record: Record) -> Record:
        """A report has no result, so take what the model was told in the same turn.

        A tool may also ignore our error. If the model heard of none, the run counts as finished.
        """
        told = {
            id(use.end): replace(use.end, result=call.result, outcome="finished")
            for call in (Run(record).calls if self._own.names else ())
            for use in call.uses[-1:]
            if use.end and call.result and call.result_in and call.result_in.turn == use.end.turn
            if not (use.end.number in self._refused and tells_of_failure(call.result))
            if use.end.outcome == "finished" or use.end.number in self._refused
        }
        return replace(record, moments=tuple(told.get(id(m), m) for m in record.moments))
