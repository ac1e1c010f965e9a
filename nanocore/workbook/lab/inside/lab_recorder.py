"""The lab's recorder, which keeps the runtime's live objects beside the record."""

import copy
import dataclasses
import sys
from itertools import count
from typing import Any

from nanocore import record
from nanocore.agent.hook import AgentHook, HookContext
from nanocore.agent.turn import TurnContext
from nanocore.audit.staging.points import SCRIPTED_FAILURE
from nanocore.audit.staging.scenario import Scenario, ScriptedTool
from nanocore.audit.staging.simulation import SimulatedClock
from nanocore.bus.events import OutboundMessage, ProgressMessage
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.log import Entry, Logger, discard
from nanocore.log.entry import deliver
from nanocore.providers.base import ProviderError
from nanocore.record import Moment, Place, Record
from nanocore.workbook.lab.calls import current_calls
from nanocore.workbook.lab.evidence import Outside, Turn
from nanocore.workbook.lab.inside.runtime_recorder import RuntimeRecorder


class LabRecorder(RuntimeRecorder):
    """Outlives crashes."""

    def __init__(self, scenario: Scenario, clock: SimulatedClock, logger: Logger) -> None:
        about = Record(
            (), "simulated", scenario.name, scenario.description, vars(scenario.settings)
        )
        super().__init__(clock.monotonic, about, self._keep)
        self.turns: list[Turn] = []
        self.outside = Outside()
        self.log: list[Entry] = []
        self.errors: list[Exception] = []
        self._scripted = {tool.name for tool in scenario.tools if isinstance(tool, ScriptedTool)}
        self._ids = count(1)
        self._logger = logger

    @property
    def turn(self) -> Turn | None:
        return self._turn_at(self.place)

    def new_id(self) -> str:
        return f"{next(self._ids):08d}"

    def seal(self) -> None:
        """The scenario is over. What the lab's tidying up does goes to turns that nobody reads."""
        for turn in self.turns:
            if turn.outcome == "running":  # It is about to be cancelled, which would change it.
                turn.ctx = dataclasses.replace(turn.ctx, trace=list(turn.ctx.trace))
                turn.calls = list(turn.calls)
        self.turns = [Turn(number=turn.number, ctx=turn.ctx, calls=[]) for turn in self.turns]
        self.outside, self._logger = Outside(), discard

    def on_turn(self, ctx: TurnContext, place: Place) -> None:
        calls = current_calls()
        self.turns.append(Turn(number=place.turn, parent=place.parent, ctx=ctx, calls=calls))

    def on_return(self, result: OutboundMessage | Exception, place: Place) -> None:
        super().on_return(result, place)
        match self._turn_at(place), result:
            case Turn() as turn, Exception() as failure:
                turn.raised = failure
            case Turn() as turn, OutboundMessage() as reply:
                turn.returned = reply

    def on_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        super().on_outbound(message)
        sent = message.progress if isinstance(message, ProgressMessage) else message
        (self.turn or self.outside).outbound.append(sent)

    def on_event(self, event: RuntimeEvent) -> Place:
        place = super().on_event(event)
        (self._turn_at(place) or self.outside).events.append(event)
        return place

    def log_entry(self, entry: Entry) -> None:
        self.log.append(entry)
        deliver(self._logger, entry)
        super().log_entry(entry)
        if entry.fields.get("level") == "error":
            self._note_error()
        elif entry.event == "nanocore.model.retried" and self.turn:
            self.turn.retry_sleeps.append(entry.fields["seconds"])

    def hook(self) -> AgentHook:
        """A hook that notes each callback by name, some with the detail that tells them apart."""

        def callback(name: str) -> Any:
            async def note(context: HookContext, *arguments: Any) -> None:
                if turn := self.turn:
                    turn.hooks.append(f"{name} {_detail(name, context, *arguments)}".strip())

            return note

        hook = AgentHook()
        for name in vars(AgentHook):
            if name.startswith(("before_", "after_", "on_")):
                setattr(hook, name, callback(name))
        return hook

    def _turn_at(self, place: Place) -> Turn | None:
        return self.turns[place.turn - 1] if place.turn else None

    def _keep(self, moment: Moment) -> None:
        self.moments.append(moment)
        match moment:
            case record.Crashed():
                for turn in self.turns:
                    if turn.outcome == "running":
                        turn.moments.append(moment)
            case record.ToolEnd(raised=kind) if kind and moment.name not in self._scripted:
                self._note_error()
        if moment.turn:
            turn = self.turns[moment.turn - 1]
            turn.moments.append(moment)
            if isinstance(moment, record.StateEnd):
                turn.snapshots[moment.name] = _snapshot(turn)

    def _note_error(self) -> None:
        """The runtime is getting over an exception. Keep it, unless the scenario asked for it."""
        error = sys.exception()
        unplanned = not isinstance(error, ProviderError) and str(error) != SCRIPTED_FAILURE
        if isinstance(error, Exception) and unplanned and error not in self.errors:
            self.errors.append(error)


def _snapshot(turn: Turn) -> dict[str, Any]:
    values = {name: v.copy() if isinstance(v, list) else v for name, v in vars(turn.ctx).items()}
    if session := copy.copy(turn.ctx.session):
        # Most states store nothing, and a long session is too much to copy for each of them.
        before = next((s["session"] for s in reversed(turn.snapshots.values())), None)
        same = before and before.records == session.records
        session.records = before.records if before and same else list(session.records)
        session.history = list(session.history)
    return values | {"session": session}


def _detail(callback: str, context: HookContext, argument: Any = None, *_: object) -> object:
    match callback:
        case "before_iteration" | "after_iteration":
            return context.iteration
        case "on_stream_end":
            return "resuming" if argument else "final"
        case "on_tool_start":
            return argument.id
        case "on_tool_end":
            return argument.call.id
        case "on_finally":
            return context.stop_reason
    return ""
