"""`nanocore session`."""

import json
import sys
from pathlib import Path

import pytest

from nanocore.cli.main import main

NANOBOT = Path(__file__).parent / "data/nanobot"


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
    Path("a.json").write_bytes(data)
    return "a.json"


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


def test_a_long_session_is_drawn_a_page_at_a_time_and_checked_whole(nanocore):
    lines = [json.dumps({"role": "user", "content": f"<{n}>"}) for n in range(1, 1001)]
    lines[4] = "torn"
    name = write("\n".join(lines).encode())
    status, out, _ = nanocore("session", name)
    assert (status, "<800>" in out, "<801>" in out, "<1000>" in out) == (1, False, True, True)
    assert "line 5 is damaged" in out
    assert "lines 801 to 1000" in out
    out = nanocore("session", name, "--from", 3)[1]
    assert [f"<{n}>" in out for n in (2, 3, 202, 203)] == [False, True, True, False]
