"""The table of events in docs/logs.md says what the source logs: no more and no less."""

import ast
import re
from collections import defaultdict
from dataclasses import fields
from pathlib import Path

from nanocore.agent.turn import StateTraceEntry
from nanocore.log import ViewLogger, with_logger
from nanocore.messages import AssistantMessage, ToolCall, ToolMessage
from nanocore.providers.base import Usage
from nanocore.session.manager import SessionManager

ROOT = Path(__file__).parents[2]
LEVELS = {"log": "", "log_fields": "", "info": "info", "warn": "warning", "error": "error"}


def log_calls():
    for path in (ROOT / "nanocore").rglob("*.py"):
        if "workbook" not in path.relative_to(ROOT).parts or path.parent.name == "mcp":
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                match node:
                    case ast.Call(ast.Attribute(ast.Name("log"), name)) if name in LEVELS:
                        yield name, node


def stored_fields(workspace):
    sessions = SessionManager(workspace)
    messages = [AssistantMessage("a", (ToolCall("1", "t", {}),), "r"), ToolMessage("b", "1", "t")]
    with with_logger(view := ViewLogger()):
        sessions.save(sessions.get_or_create("k"), messages, latency_ms=1, command=True)
    return {name for e in view.entries if e.event == "nanocore.message.stored" for name in e.fields}


def test_the_table_lists_every_event_with_its_level_and_fields(tmp_path):
    computed = {  # These call sites pass a whole mapping, whose names are not in their source.
        "nanocore.state.finished": {field.name for field in fields(StateTraceEntry)},
        "nanocore.usage": set(Usage().to_dict()),
        "nanocore.message.stored": stored_fields(tmp_path),
    }
    logged = defaultdict(set)
    for function, call in log_calls():
        event, names = ast.literal_eval(call.args[0]), {word.arg for word in call.keywords}
        if function == "log_fields" or None in names:
            names = names - {None} | computed[event]
        logged[event, LEVELS[function]] |= names

    page = (ROOT / "docs" / "logs.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(nanocore\.[\w.]+)` \|(.*?)\|(.*?)\|.*\|$", page, re.MULTILINE)
    documented = {(e, level.strip()): set(re.findall(r"`(\w+)`", f)) for e, level, f in rows}
    assert documented == dict(logged)
