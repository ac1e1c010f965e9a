"""The build track's driver, and its reference as a program. `verify` proves its checks."""

import sys
from pathlib import Path
from types import SimpleNamespace

from nanocore.audit import RULES, audit, program
from nanocore.audit.drivers.simulated import SimulatedDriver
from nanocore.record import Crashed, Sent

FINISHED = Path(__file__).parents[3] / "solutions" / "36_crashes" / "my_agent.py"


def test_a_kill_runs_no_finally_and_loses_what_was_not_flushed(tmp_path):
    class Agent(SimpleNamespace):
        async def reply(self, session, text):
            (self.workspace / "flushed").write_text(text)
            with (self.workspace / "buffered").open("w") as file:
                file.write(text)
                try:
                    body = {"model": self.model, "messages": [{"role": "user", "content": text}]}
                    return (await self.http.post("chat/completions", json=body)).text
                finally:
                    (self.workspace / "finally").touch()

    case = RULES["kill_keeps_question"].case()
    record = SimulatedDriver(case, lambda: SimpleNamespace(Agent=Agent), tmp_path).run()
    files = record.of(Crashed)[0].disk.files
    assert {name: bool(content) for name, content in files.items()} == {
        "flushed": True,
        "buffered": False,
    }
    assert [(reply.turn, reply.failed) for reply in record.of(Sent)] == [(2, False)]


def test_the_finished_file_holds_every_rule_as_a_program():
    options = ["--workspace", "{workspace}", "--session", "{session}", "{message}"]
    results = audit(program(sys.executable, FINISHED, *options), seed=1, jobs=4)
    assert {r.rule.id: r.verdict.verdict for r in results} == dict.fromkeys(RULES, "holds")
    assert [finding for result in results for finding in result.findings] == []
