"""docs/api.md lists the public names, and public_names.txt has the shape of each.

To take in a deliberate addition: python -m tests.release.test_public_names
"""

import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nanocore
from tests.release.conftest import since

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
        thing = getattr(__import__(module, fromlist=[name]), name)  # It may be a module.
        yield f"{module}.{name}{shape(thing)}"
        if module in ("nanocore", "nanocore.workbook.lab") and inspect.isclass(thing):
            for member, value in vars(thing).items():
                if member[0] != "_" and (inspect.isfunction(value) or type(value) is property):
                    yield f"    {member}{shape(value)}"


def test_the_public_names_have_the_shape_that_they_had():
    assert list(snapshot()) == SNAPSHOT.read_text("utf-8").splitlines()


def parameters(shape):
    return list(inspect.signature(eval(f"lambda {shape[1:-1]}: None")).parameters.values())


def takes_the_same_calls(then, now):
    """Each argument keeps its name, its place and its default, and any new one has a default."""
    then, now = parameters(then), parameters(now)
    by_name = {each.name: each for each in now}
    for index, old in enumerate(then):
        if not (new := by_name.pop(old.name, None)):
            return False
        moved = old.kind < old.KEYWORD_ONLY and (now.index(new), new.kind) != (index, old.kind)
        if moved or (old.default is ... and new.default is not ...):
            return False
    starred = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return all(each.default is ... or each.kind in starred for each in by_name.values())


@since("b0eb8e0")
def test_each_name_of_a_release_can_be_called_as_it_was(release):
    broken, owner = [], ""
    for line in (
        (release.workbook / "tests/release" / SNAPSHOT.name).read_text("utf-8").splitlines()
    ):
        indent, name, then = re.fullmatch(r"( *)([\w.]+)(.*)", line).groups()
        owner = owner if indent else ":".join(name.rsplit(".", 1))
        now = shape(pkgutil.resolve_name(f"{owner}.{name}" if indent else owner))
        if then and not takes_the_same_calls(then, now):
            broken.append((line, now))
    assert owner and broken == []


def test_a_call_that_no_longer_works_is_noticed():
    assert takes_the_same_calls("(a, b=..., *, c)", "(a, b=..., d=..., *, c=..., **more)")
    for now in ("(b, a=...)", "(a)", "(a, b)", "(a, *, b=...)", "(a, b=..., *, c)"):
        assert not takes_the_same_calls("(a, b=...)", now)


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
