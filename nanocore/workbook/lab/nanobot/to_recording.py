"""Evidence in the JSON shape that the recordings of nanobot have."""

from collections.abc import Iterator
from itertools import count

from nanocore import record as kinds
from nanocore.bus import events as bus
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.messages import Json, to_dict
from nanocore.record import Disk, Record
from nanocore.workbook.lab.evidence import Evidence, Outside, Turn


def to_recording(evidence: Evidence) -> Json:
    recording = {
        "outside": _sent(evidence.outside),
        "sessions_at_crash": [_sessions(disk) for disk in evidence.crashes],
        "sessions": _sessions(evidence.disk),
    }
    return {
        "turns": [_turn(turn) for turn in evidence.turns],
        "timeline": list(_labels(evidence.record)),
        **_without_empty(recording),
    }


def _turn(turn: Turn) -> Json:
    ctx = turn.ctx
    requests = [
        {
            "model": request.model,
            "stream": stream,
            "tools": [tool["function"]["name"] for tool in request.tools],
            "messages": [to_dict(m) for m in request.messages if m.role != "system"],
        }
        for request, stream in zip(turn.requests, turn.streamed_requests, strict=True)
    ]
    rest = {
        "hooks": turn.hooks,
        "requests": requests,
        "tool_runs": turn.tool_runs,
        "retry_sleeps": turn.retry_sleeps,
        "callbacks": [_message(progress) for progress in turn.callbacks],
        "returned": turn.returned and _message(turn.returned),
    }
    seen = {
        "session": ctx.session_key,
        "input": ctx.msg.content,
        "outcome": turn.outcome,
        "trace": [[entry.state.name, entry.event, entry.error] for entry in turn.trace],
        **_sent(turn),
        **_without_empty(rest),
    }
    if ctx.stop_reason:
        usage = _without_empty(ctx.usage.to_dict())
        seen |= {"stop_reason": ctx.stop_reason, "tools_used": ctx.tools_used, "usage": usage}
    return seen


def _sent(part: Outside) -> Json:
    events, outbound = list(map(_event, part.events)), list(map(_message, part.outbound))
    return _without_empty({"events": events, "outbound": outbound})


def _event(event: RuntimeEvent) -> Json:
    shown = {k: v for k, v in vars(event).items() if k in ("status", "latency_ms", "model")}
    return {"type": type(event).__name__, **shown}


def _message(message: bus.OutboundMessage | bus.Progress) -> Json:
    match message:
        case bus.OutboundMessage(channel, chat_id, content, streamed):
            reply = {"kind": "reply", "to": f"{channel}:{chat_id}", "content": content}
            return reply | _without_empty({"streamed": streamed})
        case bus.TextDelta(content):
            return {"kind": "delta", "content": content}
        case bus.ReasoningDelta(content):
            return {"kind": "reasoning", "content": content}
        case bus.StreamEnded(resuming):
            return {"kind": "stream_end", "resuming": resuming}
        case bus.Remark(content):
            return {"kind": "progress", "content": content}
        case bus.ToolStarted(call):
            return {"kind": "tools_started", "calls": [[call.id, "start"]]}
        case bus.ToolFinished(call, ok):
            return {"kind": "tools_finished", "calls": [[call.id, "end" if ok else "error"]]}
        case bus.RetryWait(_, reason):
            return {"kind": "retry_wait", "content": reason}


def _labels(record: Record) -> Iterator[str]:
    steps = count(1)
    for moment in record.moments:
        whose = f"turn {moment.turn}" if moment.turn else "outside"
        match moment:
            case kinds.Received(parent=0) | kinds.Note() | kinds.Crashed():
                yield f"step {next(steps)}"
            case kinds.Request(number):
                yield f"{whose}: model:{number}"
            case kinds.ToolStart(_, name):
                yield f"{whose}: start {name}"
            case kinds.ToolEnd(_, name, _, "finished" | "raised"):
                yield f"{whose}: end {name}"
            case kinds.Event(name, fields):
                yield f"{whose}: {name} {fields.get('status', '')}".strip()
            case kinds.Sent(on_bus=True):
                yield f"{whose}: reply"


def _sessions(disk: Disk) -> Json:
    sessions = {}
    for key, path in disk.session_files.items():
        if records := disk.records(path):
            # Readers take the key from the first record, which damage may have cost.
            header = [] if "key" in records[0] else [{"_type": "metadata", "key": key}]
            sessions[path.removeprefix("sessions/")] = header + records
    return sessions


def _without_empty(data: Json) -> Json:
    return {key: value for key, value in data.items() if value}
