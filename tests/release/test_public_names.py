"""docs/api.md lists the public names, and public_names.txt has the shape of each.

To take in a deliberate addition: python -m tests.release.test_public_names
"""

import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import nanocore

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("public_names.txt")
ROWS = re.findall(r"^\| `([\w.]+)` \|([^|]+)", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
PUBLIC = [(module, name) for module, names in ROWS for name in re.findall(r"\w+", names)]


def shape(thing):
    """Its arguments, without annotations or defaults' values."""
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not inspect.isfunction(function) or not function.__module__.startswith("nanocore"):
        return ""
    bare = [
        p.replace(annotation=p.empty, default=p.default if p.default is p.empty else ...)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def snapshot():
    for module, name in PUBLIC:
        thing = getattr(import_module(module), name)
        yield f"{module}.{name}{shape(thing)}"
        if module in ("nanocore", "nanocore.workbook.lab") and inspect.isclass(thing):
            for member, value in vars(thing).items():
                if member[0] != "_" and (inspect.isfunction(value) or type(value) is property):
                    yield f"    {member}{shape(value)}"


def test_the_public_names_have_the_shape_that_they_had():
    assert list(snapshot()) == SNAPSHOT.read_text("utf-8").splitlines()


def test_the_front_door_is_what_the_page_says():
    assert {name for module, name in PUBLIC if module == "nanocore"} == set(nanocore.__all__)


def test_the_front_door_imports_nothing_until_it_is_used():
    code = "import sys, nanocore; print([m for m in sys.modules if m.startswith('nanocore')])"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"['nanocore']"


def imports_of(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    for module, names in re.findall(r"^ *from (nanocore\S*) import (\([^)]+|[\w, ]+)", text, re.M):
        yield from ((module, name.split()[0]) for name in names.strip("(,\n ").split(","))


def test_the_course_and_the_manual_import_public_names_by_their_shortest_path():
    allowed = {*PUBLIC, *(tuple(module.rsplit(".", 1)) for module, _ in PUBLIC)}
    patterns = ("README.md", "docs/*.md", "lessons/*.ipynb", "exercises/*/*.py", "exercises/*/*.md")
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    assert [(p.name, one) for p in paths for one in imports_of(p) if one not in allowed] == []


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(snapshot()) + "\n", encoding="utf-8")
