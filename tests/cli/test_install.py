import json
import os
import subprocess
import sys
import sysconfig
import time
import venv
import zipfile
from pathlib import Path

from nanocore.workbook.course.authoring.handout import write_copy

ROOT = Path(__file__).parents[2]


def test_a_wheel_alone_gives_a_workbook_that_can_be_checked(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "solutions/" in name]
        wheel.extractall(tmp_path / "site")

    def python(*arguments, cwd=tmp_path):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        options = {"cwd": cwd, "env": environment, "encoding": "utf-8"}
        return subprocess.check_output([sys.executable, *arguments], **options)

    assert str(tmp_path) in python("-c", "import nanocore; print(nanocore.__file__)")
    python("-m", "nanocore", "init", "mine")
    mine = tmp_path / "mine"
    report = json.loads(python("-m", "nanocore", "check", "--json", cwd=mine))

    exercises = sorted(path.parent.name for path in ROOT.glob("exercises/*/exercise.toml"))
    assert [(e["id"], e["status"]) for e in report["exercises"]] == [(e, "todo") for e in exercises]
    assert "13 of 13" in python(
        "-m", "nanocore", "check", "01", "--from", ROOT / "solutions", cwd=mine
    )
    assert (mine / "lessons" / "01_a_turn_without_tools.ipynb").is_file()


def test_a_later_handout_upgrades_under_pip_and_updates_the_workbook(tmp_path, monkeypatch):
    venv.create(tmp_path / "env")
    folders = {"base": tmp_path / "env", "platbase": tmp_path / "env"}
    site, scripts = (Path(sysconfig.get_path(n, "venv", folders)) for n in ("purelib", "scripts"))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")

    def run(program, *arguments):
        command = [scripts / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path / "week1", encoding="utf-8")

    for week, only in ((1, "01"), (2, "01-03")):
        monkeypatch.setattr(time, "gmtime", lambda day=week: (2026, 1, day, 0, 0, 0, 0, 1, 0))
        wheel = write_copy(tmp_path / f"week{week}", ROOT, only, wheel=True)
        options = "--no-index", "--no-compile", "--disable-pip-version-check"
        run("python", "-m", "pip", "install", *options, wheel)
        assert run("nanocore", "--version").endswith(f".post2026010{week}000000\n")
    assert "added lessons/02_a_tool_call.ipynb" in run("nanocore", "update")
    report = json.loads(run("nanocore", "check", "--json", "--from", ROOT / "solutions"))
    assert [each["status"] for each in report["exercises"]] == ["passed"] * 3
