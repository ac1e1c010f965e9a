"""examples/strict_rules.py: an agent meets each demand, until a bug is planted in it."""

from pathlib import Path

import pytest

from nanocore.audit import RULES, AgentFile, audit, run_case
from nanocore.audit.exploring.conversation import Conversation, UserMessage
from nanocore.audit.rules.user_file import with_own_rules
from tests.audit.exploring.searches import AGENTS, LEDGER, NANOCORE

with with_own_rules(Path(__file__).parents[2] / "examples/strict_rules.py") as (rules, properties):
    STRICT = {name: rule for name, rule in rules.items() if name not in RULES}
PLAIN, CLERK = AGENTS / "sound/plain.py", AGENTS / "sound/clerk.py"
# The clerk speaks Anthropic's format, and the ledger streams.
PLANTED_IN = {"two_text_blocks": CLERK, "late_chunk": LEDGER, "empty_arguments": LEDGER}
EDITS = {
    "overloaded": ("or status >= 500", "or 500 <= status < 505"),
    "error_page": ("except ValueError:\n        parsed", "except KeyError:\n        parsed"),
    "dropped_connection": ("(httpx.HTTPError, TimeoutError)", "(httpx.ConnectError, TimeoutError)"),
    "long_wait": ("sleep(max(delay, 2**attempt))", "sleep(min(30, max(delay, 2**attempt)))"),
    "late_chunk": ('choice.get("finish_reason") or finish', 'choice.get("finish_reason")'),
    "empty_arguments": ('.strip() or "{}"', ".strip()"),
    "refused_message": ("path.unlink()", "pass"),
    "kill_in_a_payment": (
        "store(path, turn)\n            if not pending",
        "store(path, turn[:-1] if pending else turn)\n            if not pending",
    ),
    "key_in_a_result": ("shorten(sanitize(result, self.key),", "shorten(result,"),
    "session_like_a_path": ('("s-" + slug + "-" + digest)', "session"),
    "slow_neighbour": ('(folder / "LOCK")', '(self.workspace / "LOCK")'),
    "calls_that_end_with_stop": (
        'for call in message.get("tool_calls") or []',
        'for call in message["tool_calls"] if finish == "tool_calls" else []',
    ),
    "two_text_blocks": ('words = "".join(b["text"] for', 'words = next(b["text"] for'),
    "same_payment_twice": (".run(args)", '.run(args | {"idempotency_key": str(args)})'),
    "endless_keep_alives": ("json=payload), 240)", "json=payload), None)"),
}


def edited(path, old, new, folder):
    source = path.read_text("utf-8")
    assert source.count(old) == 1
    (folder / path.name).write_text(source.replace(old, new), "utf-8")
    return AgentFile(folder / path.name)


@pytest.mark.parametrize("path", [PLAIN, CLERK, NANOCORE], ids=lambda path: path.stem)
def test_a_careful_agent_meets_every_demand(path):
    results = audit(AgentFile(path), STRICT.values(), properties=properties.values())
    assert [(r.verdict.verdict, r.findings) for r in results] == [("holds", [])] * len(STRICT)


@pytest.mark.parametrize("name", STRICT)
def test_each_rule_finds_its_bug(name, tmp_path):
    path = PLANTED_IN.get(name, PLAIN)
    [result] = audit(edited(path, *EDITS[name], tmp_path), [STRICT[name]])
    assert result.verdict.verdict == "broken"


def test_a_summary_that_was_cut_off_is_found(tmp_path):
    message = UserMessage(fault="long", long_answer=True, summaries=("cut",) * 5)
    case, demand = Conversation((message,) * 5), [properties["cut_summary_is_not_used"]]
    assert run_case(edited(LEDGER, 'finish != "length" and ', "", tmp_path), case, demand).bugs
    assert not run_case(AgentFile(LEDGER), case, demand).bugs
