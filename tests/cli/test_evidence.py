"""`nanocore trace`."""

import gc
import json
import sys
from pathlib import Path

import pytest

from nanocore.cli.main import main

HELLO = {"model": [{"text": "Hi."}], "steps": [{"send": "Blåbær?"}]}


@pytest.fixture
def nanocore(monkeypatch, capsys, tmp_path):
    """Run a command. Return its exit status (or its error line), stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nanocore", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def write(data):
    Path("a.json").write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return "a.json"


def test_trace_draws_a_recording_given_by_name(nanocore):
    status, out, _ = nanocore("trace", "crash_pending_tools")
    assert status == 0
    assert all(part in out for part in ("Timeline", "CRASH", "paid 5 coins"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_trace_prints_json_however_the_file_was_saved(nanocore, encoding):
    text = json.dumps(HELLO, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    status, out, err = nanocore("trace", write(text.encode(encoding)), "--json")
    [turn] = json.loads(out)["turns"]
    assert (status, err, turn["input"], turn["returned"]["content"]) == (0, "", "Blåbær?", "Hi.")


def test_trace_writes_a_page_on_which_html_stays_text(nanocore):
    markup = "</title><script>alert(1)</script>"
    scenario = {"name": markup, "description": markup, "steps": [{"send": markup}]}
    assert nanocore("trace", write(HELLO | scenario), "--html", "a.html")[0] == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert page.count("<script") == 1


def test_trace_warns_of_unused_replies_on_stderr(nanocore):
    status, out, err = nanocore("trace", write(HELLO | {"steps": []}), "--json")
    assert (status, json.loads(out)["turns"]) == (0, [])
    assert "1 replies for 0 requests" in err


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b'{\n"steps": [,]}', "line 2, column 11: not valid JSON"),
        (b'"\xe5"', "not UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        ([], "the top level: should be a JSON object"),
        ({"step": []}, "step: unknown key"),
        ({"steps": [{"send": "a"}, {}]}, "steps[1]: needs one of"),
        ({"steps": [{"hold": "state:run"}]}, "steps[0]: 'state:run' is no point"),
        ({"steps": [{"send": "a"}]}, "model: there is no reply to request 1"),
        (HELLO | {"model": [{"tool_calls": [{"id": "c"}]}]}, "model[0].tool_calls[0].name: "),
        (HELLO | {"settings": {"max_iterations": 0}}, "settings.max_iterations: "),
        (HELLO | {"tools": [{"name": "weather"}]}, "tools[0]: 'weather' is not built in"),
        (HELLO | {"files": {"../a": ""}}, "files.../a: "),
        (HELLO | {"sessions": {"x.jsonl": []}}, "sessions.x.jsonl: "),
    ],
)
def test_a_mistake_in_a_scenario_is_one_line_with_its_place(nanocore, data, complaint):
    error, out, _ = nanocore("trace", write(data))
    assert error.startswith(f"nanocore: a.json: {complaint}")
    assert (out, error.count("\n")) == ("", 0)


@pytest.mark.parametrize("command", ["trace", "session"])
def test_a_missing_file_is_named(nanocore, command):
    assert "missing.json" in nanocore(command, "missing.json")[0]


def test_a_saved_record_draws_as_its_scenario_did(nanocore):
    _, drawn, _ = nanocore("trace", "crash_after_tools", "--record", "run.jsonl")
    assert "CRASH" in drawn
    assert nanocore("trace", "run.jsonl") == (0, drawn, "")


def test_a_real_run_is_drawn_with_its_requests_and_becomes_a_scenario(nanocore):
    for message in ("Reply with ONE only.", "Read missing.txt."):
        assert nanocore("agent", "--workspace", "w", "--record", "r.jsonl", "-m", message)[0] == 0
        gc.collect()  # A process that ends lets go of its record.
    assert "as 0-1 of request 1" in nanocore("trace", "r.jsonl")[1]
    assert "Reply with ONE only." in nanocore("trace", "r.jsonl", "--request", 2)[1]
    assert "makes the same requests" in nanocore("trace", "r.jsonl", "--scenario", "s.json")[2]
    turns = json.loads(nanocore("trace", "s.json", "--json")[1])["turns"]
    assert turns[0]["returned"]["content"] == "ONE"
    assert "missing.txt" in turns[1]["requests"][-1]["messages"][-1]["content"]


def test_trace_names_the_right_command_or_the_nearest_name(nanocore):
    nanocore("agent", "--workspace", "w", "-m", "Hello")
    assert "`nanocore session`" in nanocore("trace", *Path("w/sessions").glob("*.jsonl"))[0]
    assert "`nanocore log`" in nanocore("trace", "w/logs/nanocore.jsonl")[0]
    assert "Did you mean crash_after_tools?" in nanocore("trace", "crash_after_tool")[0]


@pytest.mark.parametrize("option", ["--html", "--record", "--scenario"])
def test_trace_does_not_write_over_what_it_reads(nanocore, option):
    assert "named twice" in nanocore("trace", write(HELLO), option, "./a.json")[0]
    assert json.loads(Path("a.json").read_bytes()) == HELLO
