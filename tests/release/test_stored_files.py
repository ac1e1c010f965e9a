"""What a release stored opens whole. The release itself writes each file here."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import chdir, closing

import pytest
from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.record import file
from nanocore.workbook import lab
from nanocore.workbook.course.learning.learner import reveal_hint
from nanocore.workbook.course.learning.progress import check_all
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.site import build
from tests.release.conftest import since

CRASH = """
import pathlib, sys
from nanocore.messages import ToolCall
from nanocore.workbook import lab

calls = [ToolCall("c1", "quick", {"for": "café"}), ToolCall("c2", "slow", {})]
scenario = lab.Scenario(
    model=["Noted.", lab.Reply(tool_calls=calls)],
    tools=[lab.ScriptedTool("quick", "Found."), lab.ScriptedTool("slow")],
    steps=[lab.Send("First."), lab.Hold("tool:slow"), lab.Send("Second."), lab.Crash()],
)
lab.run(scenario, workspace=pathlib.Path(sys.argv[1]))
"""


def nanocore(*arguments, cwd):
    with chdir(cwd):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_session_goes_on_from_its_checkpoint(release, tmp_path):
    release.python("-c", CRASH, tmp_path)
    (session,) = tmp_path.glob("sessions/*.jsonl")
    stored = session.read_bytes()
    assert list(tmp_path.glob("checkpoints/*.jsonl"))
    evidence = lab.run(
        lab.Scenario(model=["Done."], steps=[lab.Send("Third.")]), workspace=tmp_path
    )
    sent = evidence.turns[0].requests[0].messages[1:]
    assert [m.content[:6] for m in sent] == [
        *("First.", "Noted.", "Second", "", "Found.", "Error:", "Third.")
    ]
    assert sent[3].tool_calls[0].arguments == {"for": "café"}
    assert session.read_bytes().startswith(stored)
    assert "Found." in nanocore("session", session, cwd=tmp_path)


def test_a_log_is_read_entry_for_entry(release, tmp_path):
    (tmp_path / "config.json").write_text("{}", encoding="utf-8")
    options = ["--workspace", tmp_path, "--config", tmp_path / "config.json"]
    release.python("-m", "nanocore", "agent", *options, "-m", "List the files.")
    log = tmp_path / "logs" / "nanocore.jsonl"
    written = [json.loads(line) for line in log.read_bytes().splitlines()]
    read = [json.loads(line) for line in nanocore("log", log, "--json", cwd=tmp_path).splitlines()]
    assert len(written) > 10 and read == written


def test_a_scenario_runs_as_it_did(release):
    command = ["trace", "docs/turn.json", "--json"]
    then = json.loads(release.python("-m", "nanocore", *command))
    assert json.loads(nanocore(*command, cwd=release.workbook)) == then


def test_hints_go_on_from_those_seen(release):
    release.python("-m", "nanocore", "hint", "02")
    book = Workbook.find(release.workbook)
    assert len(reveal_hint(book, book.exercise("02"))) == 2


def test_a_graded_class_keeps_its_seed_its_runs_and_its_marks(release, tmp_path):
    right = release.workbook / "solutions" / "01_tool_free_turn" / "tool_free_turn.py"
    for student, source in (
        ("ada", right.read_bytes()),
        ("bo", b"LOCK_TAKEN_IN = 'process_direct'"),
    ):
        (tmp_path / "work" / student).mkdir(parents=True)
        (tmp_path / "work" / student / right.name).write_bytes(source)
    command = ["grade", tmp_path / "work", "--out", tmp_path / "out", "--only", "01"]

    def stored():
        results = json.loads((tmp_path / "out" / "results.json").read_bytes())
        with closing(sqlite3.connect(tmp_path / "out" / "runs.sqlite")) as database:
            runs = set(database.execute("SELECT key FROM runs"))
        return results["seed"], {s["student"]: s["total"] for s in results["students"]}, runs

    release.python("-m", "nanocore", *command)
    seed, marks, runs = stored()
    assert marks == {"ada": 13, "bo": 1}
    shutil.rmtree(tmp_path / "work" / "bo")  # So this mark can only come from what was stored.
    nanocore(*command, cwd=release.workbook)
    assert stored()[:2] == (seed, marks) and stored()[2] >= runs


def test_a_handout_is_updated_with_its_work_kept(release, tmp_path):
    module = "handout" if release.commit == "216489b" else "authoring.handout"
    hand_out = f"import pathlib, sys; from nanocore.workbook.course.{module} import write_copy; "
    hand_out += "write_copy(*map(pathlib.Path, sys.argv[1:]))"
    release.python("-c", hand_out, tmp_path, release.workbook)
    right = release.workbook / "solutions" / "02_tool_call" / "tool_call.py"
    shutil.copy(right, tmp_path / "exercises" / "02_tool_call")
    (tmp_path / "exercises" / "my_agent.py").unlink(missing_ok=True)
    updated = nanocore("update", cwd=tmp_path)
    assert "added exercises/my_agent.py" in updated
    # With a manifest, it is known that the learner changed nothing else.
    assert (tmp_path / ".nanocore" / "backups").exists() == (release.commit == "216489b")
    results = check_all(Workbook.find(tmp_path))
    assert [(each.id, each.status) for each in results if each.status != "todo"] == [
        ("02_tool_call", "passed")
    ]
    assert len(nanocore("update", cwd=tmp_path).splitlines()) == 1


SAVE = """
import sys
from nanocore.workbook import lab
from nanocore.workbook.lab import nanobot
from nanocore.workbook.record.file import save

for name in sys.argv[1:]:
    save(lab.run(nanobot.load(name).scenario).record, f"{name}.jsonl")
"""


def has_all_of(old, new):
    if isinstance(old, dict):
        return all(key in new and has_all_of(value, new[key]) for key, value in old.items())
    return old == new


@since("b0eb8e0")
def test_a_record_opens_whole(release, tmp_path):
    names = ["crash_pending_tools", "provider_transient_error", "stream_reasoning", "goal_state"]
    release.python("-c", SAVE, *names, cwd=tmp_path)
    kinds = set()
    for path in (tmp_path / f"{name}.jsonl" for name in names):
        record = file.load(path, on_damage=pytest.fail)
        kinds |= {type(moment).__name__ for moment in record.moments}
        then, now = (
            map(json.loads, b.splitlines()) for b in (path.read_bytes(), file.dumps(record))
        )
        assert all(has_all_of(*lines) for lines in list(zip(then, now, strict=True))[1:])
        assert "Timeline" in nanocore("trace", path, cwd=tmp_path)
    assert len(kinds) == 14  # All that there were.


@since("b0eb8e0")
def test_a_submission_is_graded(release, tmp_path):
    (work := tmp_path / "class").mkdir()
    mine = tmp_path / "mine"
    shutil.copytree(release.workbook / "exercises", mine / "exercises")
    shutil.copy(
        release.workbook / "solutions/02_tool_call/tool_call.py", mine / "exercises/02_tool_call"
    )
    release.python("-m", "nanocore", "submit", work / "ada.zip", cwd=mine)
    assert (
        json.loads(zipfile.Path(work / "ada.zip", "submission.json").read_bytes())["version"] == 1
    )
    nanocore("grade", work, "--out", tmp_path / "out", "--only", "02", cwd=release.workbook)
    results = json.loads((tmp_path / "out" / "results.json").read_bytes())
    assert [each["total"] for each in results["students"]] == [results["max_points"]]


@since("b0eb8e0")
def test_a_rebuild_of_a_site_knows_what_the_release_wrote(release, tmp_path):
    (tmp_path / "built" / "files").mkdir(parents=True)
    publish = "from pathlib import Path; from nanocore.workbook.site.build import _publish; "
    release.python("-c", publish + "_publish(Path('built'), Path('site'), [])", cwd=tmp_path)
    (tmp_path / "site" / "CNAME").touch()
    assert build._written_before(tmp_path / "site") == ["files"]
