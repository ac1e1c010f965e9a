"""`nanocore trace` and `nanocore session`."""

import json
import sys
from pathlib import Path

import pytest

from nanocore.cli.main import main

NANOBOT = Path(__file__).parent / "data/nanobot"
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
    assert "<script" not in page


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


@pytest.mark.parametrize(
    "name",
    sorted(path.relative_to(NANOBOT).as_posix() for path in NANOBOT.glob("*/*.jsonl")),
)
def test_session_reads_what_each_version_of_nanobot_wrote(nanocore, name):
    lines = (NANOBOT / name).read_bytes().splitlines()
    status, out, _ = nanocore("session", NANOBOT / name)
    assert json.loads(lines[-1])["content"] in out
    assert (status, out.splitlines()[-1]) == (0, f"{len(lines)} records, no problems")


def test_session_names_damage_and_broken_pairs_by_line(nanocore):
    lines = (NANOBOT / "0.2.2/learning_tool.jsonl").read_bytes().splitlines()
    lines[2] = lines[2][:40]
    status, out, _ = nanocore("session", write(b"\n\n".join(lines)))
    assert status == 1
    assert out.splitlines()[-3:] == [
        "line 5 is damaged: not valid JSON",
        "line 7 is a result for call_1, with no open call",
        "5 records, 2 problems",
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'{"_type": "metadata", "version": 2}', "format version 2"),
        ((NANOBOT / "0.3.5/bGVhcm5pbmc6Y3Jhc2g.checkpoint.json").read_bytes(), "not a message"),
    ],
    ids=["empty", "UTF-16", "newer", "checkpoint"],
)
def test_session_refuses_a_file_that_it_cannot_read_at_all(nanocore, data, cause):
    error = nanocore("session", write(data))[0]
    assert error.startswith("nanocore: a.json ")
    assert cause in error
