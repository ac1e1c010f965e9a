import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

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
