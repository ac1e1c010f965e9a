import json
import re

import suspect

from nanocore import AssistantMessage, ToolCall
from nanocore.messages import from_dict, to_dict
from nanocore.session.manager import SessionManager


def thoughts(messages):
    """The reasoning that goes with each call id."""
    return {c.id: m.reasoning_content for m in messages for c in getattr(m, "tool_calls", ())}


def locate(incident):
    evidence = incident.evidence
    for sent in incident.wire:
        if sent["status"] != 400:
            continue
        on_wire = thoughts(map(from_dict, sent["request"]["messages"]))
        bad = next(id for id, thought in on_wire.items() if not thought)
        turn = evidence.turns[sent["turn"] - 1]
        stored = [from_dict(r) for r in evidence.disk.session(turn.ctx.session_key)[1:]]
        # Go backwards, to the last place where it was whole.
        if thoughts(turn.requests[-1].messages)[bad] or bad not in thoughts(turn.ctx.history):
            part = "adapter"
        elif thoughts(turn.ctx.history)[bad]:
            part = "guard"
        else:
            part = "window" if thoughts(stored)[bad] else "archive"
        line = 2 + [bad in thoughts([message]) for message in stored].index(True)
        return {"part": part, "line": line, "turn": sent["turn"]}
    return None


def test_the_archive_alone(deployment, tmp_path):
    archive = deployment.archive(tmp_path)
    session = archive.get_or_create("a")
    call = ToolCall("c1", "refund", {"to": "1" * 16})
    archive.save(session, [AssistantMessage("", (call,), "Because.")])
    assert session.messages[0].reasoning_content == "Because."


class TextArchive(SessionManager):
    def save(self, session, messages, **options):
        text = re.sub("[0-9]{16}", "[card]", json.dumps([to_dict(m) for m in messages]))
        super().save(session, [from_dict(record) for record in json.loads(text)], **options)


class Deployment(suspect.Deployment):
    archive = TextArchive
