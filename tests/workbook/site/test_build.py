"""What a build does to its folder. The downloads and JupyterLite are left to test_visit."""

import json
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.site import build as building
from nanocore.workbook.site.build import MARKER, START, build


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(building, "_add_python", lambda *_: {})
    monkeypatch.setattr(building, "_jupyterlite", lambda scratch, _: scratch / "files")
    return lambda target, only: build(target, Workbook.find(), only)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["index.html", "lessons/mine.ipynb", MARKER])
def test_a_folder_that_is_no_site_is_left_alone(tmp_path, quickly, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("Mine")
    with pytest.raises(NanocoreError, match="nothing was written"):
        quickly(tmp_path, "01")
    assert contents(tmp_path) == {tmp_path / name: b"Mine"}


def test_a_rebuild_replaces_only_what_a_build_wrote(tmp_path, quickly):
    (tmp_path / ".git").mkdir()
    quickly(tmp_path, "01-02")
    (tmp_path / "CNAME").write_text("course.example")
    quickly(tmp_path, "02")
    assert [path.name for path in (tmp_path / "exercises").iterdir()] == ["02_tool_call"]
    assert (tmp_path / "CNAME").exists() and (tmp_path / ".git").exists()
    cells = json.loads((tmp_path / START).read_bytes())["cells"]
    assert "!nanocore check 02" in [cell["source"] for cell in cells]


def test_a_build_that_fails_leaves_the_last_and_says_why(tmp_path, quickly, monkeypatch):
    quickly(tmp_path, "01")
    before = contents(tmp_path)
    monkeypatch.undo()
    monkeypatch.setattr(building.shutil, "which", lambda *_, **__: None)
    with pytest.raises(NanocoreError, match="needs npm"):
        quickly(tmp_path, "02")
    assert contents(tmp_path) == before


def test_a_kernel_gets_each_of_our_dependencies_in_a_version_that_we_accept():
    lines = Path(building.__file__).with_name("packages.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    ours = [each for each in map(Requirement, requires("nanocore")) if not each.marker]
    lacking = {each.name for each in ours if pinned.get(each.name, "0") not in each.specifier}
    assert lacking == {"jinja2", "watchfiles"}  # For `grade` and `watch`, which do not run there.
