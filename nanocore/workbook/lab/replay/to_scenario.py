"""Writes the scenario, in the JSON shape that `scenario_file` reads."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from nanocore import record as kinds
from nanocore.agent.goals import CompleteGoalTool, SetGoalTool
from nanocore.audit.staging.scenario import ScenarioError
from nanocore.audit.staging.scenario_file import MAX_SECONDS
from nanocore.messages import Json, Message, SystemMessage, UserMessage, to_dict
from nanocore.record import Moment, Record
from nanocore.record.inference import complete, definitions, told
from nanocore.workbook.lab.replay.to_steps import steps_of

GOALS = {SetGoalTool.name: "start", CompleteGoalTool.name: "complete"}
LIMITS = ("max_iterations", "max_tool_result_chars", "compact_after_tokens")
UNRECORDED = "the recorded run has no call with these arguments"


def to_scenario(record: Record) -> Json:
    # The tool that started a turn inside another is scripted now, and will start none.
    record = complete(replace(record, moments=tuple(m for m in record.moments if not m.parent)))
    if not (received := record.of(kinds.Received)):
        raise ScenarioError("it holds no message to replay")
    answers = {m.number: m for m in record.moments if isinstance(m, kinds.Response | kinds.Failure)}
    scenario = {
        "version": 1,
        "name": record.name,
        "description": record.description,
        "path": "bus" if received[0].on_bus else "direct",
        "settings": _settings(record),
        "tools": _tools(record),
        "sessions": _earlier_messages(record),
        "model": [_reply(r, answers.get(r.number)) for r in record.of(kinds.Request)],
        "steps": steps_of(record),
    }
    return _filled(scenario)


def _settings(record: Record) -> Json:
    settings = {name: record.settings.get(name) for name in LIMITS}
    if requests := record.of(kinds.Request):
        first = next((request for request in requests if request.tools), requests[0])
        prompt = "\n\n".join(m.content for m in first.messages if isinstance(m, SystemMessage))
        settings |= {"streaming": first.stream, "model_name": first.model, "system_prompt": prompt}
    return _filled(settings)


def _reply(request: kinds.Request, answer: kinds.Response | kinds.Failure | None) -> Json:
    if answer is None:
        return {}
    reply: Json = {"seconds": _took(request, answer)}
    if isinstance(answer, kinds.Failure):
        wait = answer.retry_after and min(max(answer.retry_after, 0), MAX_SECONDS)
        reply |= {"text": answer.shown, "status": answer.status, "code": answer.code}
        return _filled(reply) | _given({"error": answer.error, "retry_after": wait})
    said, usage = answer.reply, vars(answer.reply.usage)
    calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in said.tool_calls]
    usual = "tool_calls" if calls else "stop"
    reply |= {"text": said.content, "reasoning": said.reasoning_content, "tool_calls": calls}
    reply |= {"usage": _filled(usage | {"estimated_tokens": 0})}
    return _filled(reply | {"finish_reason": said.finish_reason != usual and said.finish_reason})


def _tools(record: Record) -> list[Json]:
    offered = definitions(record.of(kinds.Request))
    ends = {end.number: end for end in record.of(kinds.ToolEnd)}
    runs, side_by_side = defaultdict[str, list[Json]](list), _side_by_side(record)
    for start in record.of(kinds.ToolStart):
        runs[start.name].append({"arguments": start.arguments} | _run(record, start, ends))
    return [
        {"name": name}
        | _given({key: offered.get(name, {}).get(key) for key in ("description", "parameters")})
        | _filled({"concurrency_safe": name in side_by_side, "goal": GOALS.get(name)})
        | _filled({"runs": runs[name], "raise": UNRECORDED})
        for name in offered | runs
    ]


def _run(record: Record, start: kinds.ToolStart, ends: dict[int, kinds.ToolEnd]) -> Json:
    if (end := ends.get(start.number)) is None:
        return {}
    run = _filled({"seconds": _took(start, end)})
    if end.outcome == "raised":
        return run | {"error": end.result} | _filled({"raises": end.raised})
    return run | {"result": end.result if end.outcome == "finished" else told(record, start) or ""}


def _side_by_side(record: Record) -> set[str]:
    names, running = set[str](), defaultdict[int, dict[int, str]](dict)
    for moment in record.moments:
        if isinstance(moment, kinds.ToolStart):
            running[moment.turn][moment.number] = moment.name
            names.update(running[moment.turn].values() if len(running[moment.turn]) > 1 else ())
        elif isinstance(moment, kinds.ToolEnd):
            running[moment.turn].pop(moment.number, None)
    return names


def _earlier_messages(record: Record) -> Json:
    """What each session held before the recording began, as far as its first request shows."""
    questions = {m.session: m.text for m in reversed(record.of(kinds.Received))}
    firsts = {request.session: request for request in reversed(record.of(kinds.Request))}
    sessions: Json = {}
    for key, request in firsts.items():
        earlier: list[Message] = [m for m in request.messages if not isinstance(m, SystemMessage)]
        if earlier[1:] and earlier.pop() == UserMessage(questions.get(key, "")):
            header = {"_type": "metadata", "key": key}
            sessions[f"earlier_{len(sessions) + 1}.jsonl"] = [header, *map(to_dict, earlier)]
    return sessions


def _took(start: Moment, end: Moment) -> float:
    return min(max(round(end.seconds - start.seconds, 3), 0), MAX_SECONDS)


def _filled(data: dict[str, Any]) -> Json:
    return {name: value for name, value in data.items() if value}


def _given(data: dict[str, Any]) -> Json:
    return {name: value for name, value in data.items() if value is not None}
