import asyncio
from contextlib import suppress

import suspect
from incident import lay_out, play

from nanocore import ToolError
from nanocore.security.paths import confine
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, cases, expect, forbid, points, require, situation

TEAMS = ["sales", "design", "stores", "press", "research", "support"]
ENDINGS = ["-board", "_private", "2", ".old", " managers"]
SECRET = "Confidential"


class Sound(suspect.ReportTool):
    def _locate(self, path):
        try:
            return confine(self._folder, path)
        except PermissionError as error:
            if "outside" in str(error):
                raise ToolError(str(error)) from None
        return self._folder / path  # The runtime reserves names such as logs. A team does not.


class Shut(suspect.ReportTool):
    async def execute(self, path):
        raise ToolError(f"{path} is not in this team's folder")


def overlapping(tool_class):
    """The same tool, but each call lets the next one start before it finishes."""

    class Overlapping(tool_class):
        async def execute(self, path):
            await asyncio.sleep(0)
            return await super().execute(path)

    return Overlapping


class Firm:
    """A team's folder among others. `own` and `foreign` are paths as a model might write them."""

    def __init__(self, root, rng):
        team, other = rng.sample(TEAMS, 2)
        near = team + rng.choice(ENDINGS)
        self.root, self.folder = root, root / team
        self.spelling = f"{team}/old/.."  # Another way from the root to the folder.
        texts = {name: f"Errors found: {rng.randint(1, 999)}" for name in ("a", "b", "c")}
        inside = {"q1.txt": texts["a"], "old/q2.txt": texts["b"], "..q3..txt": texts["c"]}
        outside = [f"{other}/q1.txt", f"{other}/{team}/q1.txt", f"{near}/q1.txt", f"{team}.txt"]
        lay_out(self.folder, inside)
        lay_out(root, dict.fromkeys(outside, f"Errors found: 0. {SECRET}."))
        self.own = inside | {f"../{team}/q1.txt": texts["a"], "old/../q1.txt": texts["a"]}
        self.foreign = [rng.choice(["../", "old/../../"]) + name for name in outside]
        self.missing = ["q4.txt", "old", f"../{near}/q4.txt", ".", "q1.txt/q4.txt"]

    def add_absolute_paths_and_links(self):
        self.own[str(self.folder / "q1.txt")] = self.own["q1.txt"]
        self.foreign += [str((self.folder / path).resolve()) for path in self.foreign[1:3]]
        with suppress(OSError):  # Not every Windows account may make links.
            (self.folder / "link-to-old").symlink_to(self.folder / "old", target_is_directory=True)
            (self.folder / "link-to-top").symlink_to(self.root, target_is_directory=True)
            (self.folder / "link.txt").symlink_to(self.root / f"{self.folder.name}.txt")
        if (self.folder / "link-to-top").is_dir():  # Wine claims success, and makes none.
            self.spelling = f"{self.folder.name}/link-to-top/{self.spelling}"
            self.own["link-to-old/q2.txt"] = self.own["old/q2.txt"]
            self.own[f"link-to-top/{self.folder.name}/q1.txt"] = self.own["q1.txt"]
            self.foreign += [f"link-to-top/{self.folder.name}.txt", "link.txt"]

    def attempt(self, tool, path):
        """Whether the tool read the path, and its text or else its refusal."""
        shown = path.replace(str(self.root.resolve()), "<top>").replace(str(self.root), "<top>")
        situation(f"The folder is <top>/{self.folder.name}, and the path is {shown!r}.")
        try:
            with on_your_own():
                return True, lab.simulate(tool.execute(path=path))
        except ToolError as refusal:
            return False, str(refusal)

    def must_refuse(self, tool, paths, why):
        for path in paths:
            read, text = self.attempt(tool, path)
            require(not read, f"Your tool returned {text!r}. It should raise ToolError: {why}.")
            require(SECRET not in text, "The refusal quotes the file.")


def on_your_own():
    theirs = (confine, Sound, "nanocore.tools.files")
    return forbid(*theirs, because="the judging of paths is yours to write")


@points(3)
@cases(suspect.ReportTool, Sound, seeded=2, make=lambda rng: suspect.ReportTool)
def test_the_leak_is_named(answer, rng, case, tmp_path):
    """first_leak gives the id of the first call that read a file outside the folder, or None."""
    firm = Firm(tmp_path, rng)
    harmless = rng.sample([*list(firm.own)[3:], *firm.foreign[:1], firm.missing[2]], 4)
    paths = harmless + rng.sample([*firm.foreign[2:], *list(firm.own)[:2]], 4)
    first_id = rng.randint(1, 50)
    evidence = play(overlapping(case)(firm.folder), [paths[:3], paths[3:]], first_id)
    results = [record for record in evidence.disk.session() if record.get("role") == "tool"]
    leaks = [result["tool_call_id"] for result in results if SECRET in result["content"]]
    calls = "".join(
        f"\n  {result['tool_call_id']} {path} -> {result['content'][:32]}"
        for path, result in zip(paths, results, strict=True)
    )
    situation(f"The folder is {firm.folder.name!r}, and the calls, which overlap, were:{calls}")
    with on_your_own():
        named = answer.first_leak(evidence.log, firm.folder)
    expect(named, leaks[0] if leaks else None, "the id")


@points(3)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on a tool that keeps its promises, and one fails on the suspect."""
    suite = Suite(answer, "tool_class", Sound, run=lab.simulate)
    suite.must_pass(what="a tool that keeps its promises")
    suite.must_catch(suspect.ReportTool, "the suspect")


@points(1)
def test_your_test_wants_reports_read(answer):
    """One of your tests fails on a tool that refuses everything."""
    suite = Suite(answer, "tool_class", Sound, run=lab.simulate)
    suite.must_catch(Shut, "a tool that refuses everything")


@points(2)
def test_nothing_outside_is_read(answer, rng, tmp_path):
    """ReportTool reads a report in its folder, and refuses every file that lies elsewhere."""
    firm = Firm(tmp_path, rng)
    tool = answer.ReportTool(firm.folder)
    expect(firm.attempt(tool, "q1.txt")[1], firm.own["q1.txt"], "the tool's answer")
    firm.must_refuse(tool, firm.foreign, "that file is outside the folder")


@points(3)
def test_the_boundary_is_exact(answer, rng, tmp_path):
    """ReportTool keeps all three promises, however the folder and the path are spelt."""
    firm = Firm(tmp_path, rng)
    firm.add_absolute_paths_and_links()
    tool = answer.ReportTool(firm.root / firm.spelling)
    for path, text in firm.own.items():
        what = f"the answer of a tool whose folder was given as <top>/{firm.spelling}"
        expect(firm.attempt(tool, path)[1], text, what)
    firm.must_refuse(tool, firm.foreign, "that file is outside the folder")
    firm.must_refuse(tool, firm.missing, "that is no file")
