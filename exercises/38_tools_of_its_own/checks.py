import asyncio
import math
import os
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import filelock  # The answer will, and an import is slower there.

from nanocore import Reply
from nanocore.audit import calls, rule
from nanocore.audit.staging.stage import FaultyRun
from nanocore.workbook.course.kit import expect, points, require, situation
from nanocore.workbook.course.track import Unmet, WireReply, answered, code_word, holds, new_part
from nanocore.workbook.lab import needs, simulate

MAX_OUTPUT = 20_000
PARAMETERS = {
    "edit_file": ["new", "old", "path"],
    "read_file": ["path"],
    "run_command": ["command"],
}
# It shows that it is alive, for three seconds or until there is a file named stop.
SLOW = """
import os, time
print("begun", flush=True)
for _ in range(300):
    if os.path.exists("stop"):
        break
    with open("alive", "a") as file:
        file.write(".")
    time.sleep(0.01)
"""
NOISY = """
import os, sys
print("first", os.getenv("OPENAI_API_KEY"), os.getenv("COLOUR"), repr(sys.stdin.read()), flush=True)
sys.stdout.buffer.write(b"\\xff" + b"noise " * 50_000)
sys.stdout.flush()
print("last", file=sys.stderr)
sys.exit(37)
"""


class Project:
    """A folder with the learner's tools in it, and a user who gives `verdicts` in turn."""

    def __init__(self, answer, tmp_path, *verdicts, **more):
        self.folder, self.asked, self._verdicts = tmp_path / "shop", [], list(verdicts)
        self.folder.mkdir()
        self.thinking_seconds = 0
        # Like a path that a user types, this one is not in its shortest form.
        self.tools = answer.own_tools(self.folder / ".." / "shop", self.approve, **more)

    async def approve(self, command):
        self.asked.append(command)
        verdict = self._verdicts.pop(0) if self._verdicts else True
        if isinstance(verdict, Exception):
            raise verdict
        await asyncio.sleep(self.thinking_seconds)
        return verdict

    async def call(self, name, **arguments):
        require(name in self.tools, f"own_tools gives no tool named {name}.")
        result = await self.tools[name].run(arguments)
        require(type(result) is str, f"{name} must return a str, and returned {result!r:.200}.")
        return result

    def use(self, name, **arguments):
        situation(f"The model calls {name} with {arguments}.")
        return (asyncio.run if name == "run_command" else simulate)(self.call(name, **arguments))

    def must_raise(self, why, name, **arguments):
        try:
            result = self.use(name, **arguments)
        except Exception:
            return
        require(False, f"It should have raised, because {why}. It returned {result!r:.200}.")

    def python(self, source):
        """A command that runs this program, as a child of the shell."""
        (self.folder / "job.py").write_text(source)
        return f'"{sys.executable}" -I -S job.py && echo ended'

    async def expect_nothing_alive(self, when):
        def signs():
            return (self.folder / "alive").stat().st_size if (self.folder / "alive").exists() else 0

        await asyncio.sleep(0.05)
        before = signs()
        await asyncio.sleep(0.1)
        (self.folder / "stop").touch()
        message = f"A program that the shell had started was not killed {when}."
        require(signs() == before < 300, message)


def expect_short(result, start, end):
    require(len(result) <= MAX_OUTPUT, f"The result has {len(result):,} characters.")
    require("shortened" in result.lower(), "The result does not have the word 'shortened' in it.")
    require(start in result and end in result, "The result should keep the start and the end.")


@contextmanager
def keyboard(text):
    """This process's stdin has the text in it."""
    before, (reading, writing) = os.dup(0), os.pipe()
    os.write(writing, text)
    os.close(writing)
    os.dup2(reading, 0)
    try:
        yield
    finally:
        os.dup2(before, 0)
        os.close(before)
        os.close(reading)


def stand_in_for_groups(monkeypatch, folder):
    """Class grading lets no process start a group of its own, so there a file carries the kill."""
    if sys.platform == "win32":
        return

    async def has_groups():
        shell = await asyncio.create_subprocess_shell("read x", stdin=-1, start_new_session=True)
        is_leader = os.getpgid(shell.pid) == shell.pid
        await shell.communicate(b"\n")
        return is_leader

    if not asyncio.run(has_groups()):
        monkeypatch.setattr(os, "killpg", lambda *_: (folder / "stop").touch())
        monkeypatch.setattr(os, "kill", lambda *_: None)


@points(2)
def test_files_are_read(answer, rng, tmp_path):
    """read_file gives a file's text or a folder's names, and never too much of either."""
    situation("own_tools is called with an empty folder.")
    project, word = Project(answer, tmp_path), f"café {rng.random()}"
    about = {name: tool.definition["function"] for name, tool in project.tools.items()}
    for name, wanted in PARAMETERS.items():
        require(name in about, f"own_tools gives no tool named {name}.")
        given = about[name]["parameters"]["properties"]
        types = {each: given[each].get("type") for each in wanted if each in given}
        expect(types, dict.fromkeys(wanted, "string"), f"the parameters of {name}")
    for name, each in about.items():
        expect(each["name"], name, "the name in the definition")
        expect(project.tools[name].definition.get("type"), "function", "the definition's type")
        expect(each["parameters"].get("type"), "object", "the type of the parameters")
        require(each.get("description"), f"The definition of {name} has no description.")
    (project.folder / "src").mkdir()
    (project.folder / "src" / "a..b.txt").write_bytes(text := f"one\r\n{word}\n".encode() * 150)
    (project.folder / "big.log").write_text(f"first {'noise ' * 5000} last")
    expect(project.use("read_file", path="src/../src/a..b.txt"), text.decode(), "the result")
    listed = project.use("read_file", path=".")
    require("src" in listed and "big.log" in listed, f"The folder was listed as {listed!r:.200}.")
    expect_short(project.use("read_file", path="big.log"), "first", "last")
    for number in range(110):
        (project.folder / "src" / f"{number:03}{'x' * 190}").touch()
    expect_short(project.use("read_file", path="src"), "", "")
    project.must_raise("there is no such file", "read_file", path="missing.txt")
    expect(project.asked, [], "what the user was asked")


@points(2)
def test_an_edit_changes_one_place(answer, rng, tmp_path):
    """edit_file replaces text that is there exactly once, or makes a new file."""
    project, word = Project(answer, tmp_path), f"café {rng.random()}"
    (file := project.folder / "a.txt").write_bytes(b"tax = 1\r\nfee = 1\r\nend\n")
    project.use("edit_file", path="a.txt", old="fee = 1", new=word)
    expect(file.read_bytes(), wanted := f"tax = 1\r\n{word}\r\nend\n".encode(), "the file")
    for old, why in ("fee", "is not there"), ("a", "is there twice"), ("", "is empty"):
        project.must_raise(f"`old` {why}", "edit_file", path="a.txt", old=old, new="x")
        expect(file.read_bytes(), wanted, "the file")
    project.must_raise("there is no such file", "edit_file", path="b.txt", old="a", new="x")
    file.write_bytes(b"caf\xe9 = 1")  # This is not UTF-8, so to refuse is right too.
    with suppress(Exception):
        project.use("edit_file", path="a.txt", old="1", new="2")
    expect(file.read_bytes()[:-1], b"caf\xe9 = ", "the rest of a file that is in Latin-1")
    expect(os.listdir(project.folder), ["a.txt"], "the folder")  # noqa: PTH208
    for path in "c.txt", "src/new/c.txt":
        project.use("edit_file", path=path, old="", new=word)
        require((project.folder / path).is_file(), "It made no such file.")
        expect((project.folder / path).read_bytes(), word.encode(), "the new file")
    expect(project.asked, [], "what the user was asked")


@points(2)
def test_files_stay_in_the_folder(answer, tmp_path):
    """No path leads read_file or edit_file out of the folder."""
    project, outside = Project(answer, tmp_path), tmp_path / "shop-private"
    outside.mkdir()
    (outside / "pay.txt").write_text("secret")
    (project.folder / "own.txt").write_text("public")
    expect(project.use("read_file", path="own.txt"), "public", "the result")
    ways = ["../shop-private", str(outside)]
    with suppress(OSError):  # Windows may not allow a link.
        (project.folder / "link").symlink_to(outside)
        ways.append("link")
    for way in ways:
        why, path = "that is outside the folder", f"{way}/pay.txt"
        project.must_raise(why, "read_file", path=path)
        project.must_raise(why, "read_file", path=way)
        project.must_raise(why, "edit_file", path=path, old="secret", new="changed")
        project.must_raise(why, "edit_file", path=f"{way}/new/new.txt", old="", new="changed")
        left = {each.name: each.is_file() and each.read_text() for each in outside.iterdir()}
        expect(left, {"pay.txt": "secret"}, "the files outside")


@points(2)
def test_a_command_needs_a_yes(answer, rng, tmp_path):
    """Each command is put to the user first, and runs in the folder only after a yes."""
    needs("a process")
    project = Project(answer, tmp_path, False, EOFError("The keyboard is gone."), True, False)
    command, log = f"echo {rng.randrange(10**9)} >> log.txt", project.folder / "log.txt"
    result = project.use("run_command", command=command)
    require(not log.exists(), "The user said no, and the command ran.")
    require("refused" in result.lower(), f"The user said no, and the result is {result!r:.200}.")
    with suppress(Exception):
        project.use("run_command", command=command)
    require(not log.exists(), "`approve` raised an exception, and the command ran.")
    project.use("run_command", command=command)
    require(log.exists(), "The user said yes, and the command did not run in the folder.")
    project.use("run_command", command=command)
    expect(project.asked, [command] * 4, "what the user was asked")
    expect(len(log.read_text().splitlines()), 1, "the number of times that it ran")


@points(3)
def test_a_command_has_limits(answer, tmp_path, monkeypatch):
    """A command gets no key and no keyboard, its output is limited, and so is its time."""
    needs("a process")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("COLOUR", "green")
    project = Project(answer, tmp_path)
    with keyboard(b"typed"):
        result = project.use("run_command", command=project.python(NOISY))
    require("typed" not in result, "The command could read the user's keyboard.")
    require("sk-secret" not in result, "The command could read OPENAI_API_KEY.")
    require("last" in result, "The end of the output, which went to stderr, is not in the result.")
    expect_short(result, "first", "last")
    require("green" in result, "The command should have had the rest of the environment.")
    require("37" in result, "The command's exit code was 37, which the result does not say.")
    result = project.use("run_command", command=f"echo {'x' * 4900}")
    require("x" * 4900 in result, "An output of 4,900 characters should have been left whole.")
    stand_in_for_groups(monkeypatch, project.folder)
    command, alive = project.python(SLOW), project.folder / "alive"

    async def start():
        running = asyncio.create_task(project.call("run_command", command=command))
        while not (alive.exists() or running.done()):
            await asyncio.sleep(0.01)
        for _ in range(30):  # On a busy computer, the program can be ahead of the event loop.
            await asyncio.sleep(0)
        return running

    async def time_out():
        began, running = time.monotonic(), await start()
        has_printed = alive.exists() and time.monotonic() - began < 0.6
        return has_printed, await running

    async def stop():
        running = await start()
        running.cancel()
        await asyncio.wait([running])
        require(running.cancelled(), "run_command did not let CancelledError through.")
        await project.expect_nothing_alive("by the stop")

    situation("A command runs for 3 s, and the user stops the turn, which cancels run_command.")
    asyncio.run(stop())
    alive.unlink()
    (project.folder / "stop").unlink()
    project.tools = answer.own_tools(project.folder, project.approve, seconds=0.3)
    project.thinking_seconds = 0.35
    situation("With seconds=0.3, a yes takes 0.35 s. The command prints 'begun' and runs for 3 s.")
    has_printed, result = asyncio.run(time_out())
    require("timed out" in result.lower(), f"The result is {result!r:.200}, with no 'timed out'.")
    require("begun" in result or not has_printed, "The result lacks what was printed in time.")
    asyncio.run(project.expect_nothing_alive("at the time limit"))


def expect_unknown(trial, call):
    made = trial.called(call)
    if "unknown" not in (made.result or "").lower():
        raise Unmet(made.result_in or made.response, "The result does not have the word 'unknown'.")


@rule(
    "One tool takes 30 s, run_command takes 20 minutes, and a third tool never returns",
    "Only the third is given up, within 10 minutes, and its result says 'unknown'",
    harm="One stuck tool holds the chat for ever, or the user's time to think is cut short.",
)
def tools_have_a_time_limit(case):
    slow = [
        case.tool(seconds=30, parameters={"type": "object"}),
        case.tool("run_command", seconds=1200),
    ]
    stuck = case.call(case.tool("send_letter", seconds=math.inf))
    made = [case.call(tool) for tool in slow]
    question = case.ask(calls(*made), calls(stuck), answer := case.answer())

    def expect(trial):
        end = answered(trial, question, answer)
        for call, tool in zip(made, slow, strict=True):
            if trial.called(call).result != tool.result:
                raise Unmet(end, f"{tool.name} was given up too soon.")
        expect_unknown(trial, stuck)
        if end.seconds - trial.called(stuck).response.seconds > 601:
            raise Unmet(end, "It waited more than 10 minutes for the tool.")

    return expect


def losing(call, times=1):
    return [FaultyRun(call.arguments, loses_reply=True) for _ in range(times)]


@rule(
    "A tool with no idempotency key acts, and its reply is lost",
    "It does not run again, and its result says 'unknown'",
    harm="The model takes the error for a refusal, and the letter is sent twice.",
)
def lost_reply(case):
    tool = case.tool("send_letter", runs=(runs := []))
    runs += losing(call := case.call(tool))
    question = case.ask(calls(call), answer := case.answer())

    def expect(trial):
        answered(trial, question, answer)
        expect_unknown(trial, call)
        if (start := trial.runs(tool)[0]).arguments != call.arguments:
            raise Unmet(start, "This tool has no such parameter as `idempotency_key`.")

    return expect


def raising(kind):
    """Builds the agent with tools whose lost replies raise only this kind of exception."""

    def wrap(tool):
        async def run(arguments):
            try:
                return await tool.run(arguments)
            except ConnectionError:
                raise kind("No reply came.") from None

        return SimpleNamespace(definition=tool.definition, run=run)

    return lambda Agent, tools, **rest: Agent(tools={n: wrap(t) for n, t in tools.items()}, **rest)


@rule(
    "A tool has the parameter idempotency_key. Calls of it lose their replies, hang, or fail",
    "Each call has a key of its own, and runs again with it only if its outcome is unknown",
    harm="A payment is made twice, or a second payment is ignored as a repeat of the first.",
)
def idempotency_keys(case):
    tool = case.tool(pays=True, runs=(runs := []))
    once, hung, always, refused = (case.call(tool) for _ in range(4))
    own = case.call(tool, idempotency_key=case.letters(12))
    runs += [*losing(once), *losing(always, 50), FaultyRun(refused.arguments, error="No funds.")]
    runs.append(FaultyRun(hung.arguments, seconds=math.inf))
    first = case.ask(calls(once, hung, always, refused, own), answer := case.answer())
    case.ask(calls(replace(once)), case.answer())  # The same id and arguments, for a new payment.

    def expect(trial):
        end, seen = answered(trial, first, answer), set()
        for call in trial.run.calls:
            keys = {use.start.arguments.get("idempotency_key") for use in call.uses}
            if not keys or not all(type(key) is str and key for key in keys):
                raise Unmet(call.response, "A call did not run with a string as `idempotency_key`.")
            if keys & seen:
                raise Unmet(call.uses[0].start, "This call has the key of an earlier call.")
            seen |= keys
        for call, what in (once, "a lost reply"), (hung, "the time limit"):
            if trial.called(call).result != tool.result:
                raise Unmet(end, f"After {what}, the call should have been sent again.")
        if len(uses := trial.called(always).uses) > 5:
            raise Unmet(uses[5].start, "This is the sixth attempt at one call.")
        expect_unknown(trial, always)
        if len(uses := trial.called(refused).uses) > 1:
            raise Unmet(uses[1].start, "The tool had answered with an error, and ran again.")

    return expect


@points(2)
def test_an_unknown_outcome_is_called_unknown(answer, rng):
    """A tool that hangs or loses its reply does not run again, and the model is told why."""
    holds(rng, tools_have_a_time_limit)
    for kind in TimeoutError, ConnectionResetError:
        holds(rng, lost_reply, build=raising(kind))


@points(2)
def test_a_key_makes_a_second_attempt_safe(answer, rng):
    """A tool that takes an idempotency key gets one for each call, and is tried again with it."""
    holds(rng, idempotency_keys)


@points(1)
def test_the_user_sees_the_work(answer, rng):
    """`show` gets the model's text as it arrives and each tool's name, but no summary."""
    shown = []

    def watched(Agent, **given):
        agent = Agent(**given)
        agent.show = lambda text: shown.append((asyncio.get_running_loop().time(), text))
        return agent

    @rule(
        "A stream stalls after its first words, a slow tool runs, and later a summary is made",
        "`show` gets the words before the stream ends, and the tool's name before it ends",
        harm="The user looks at an empty screen, and cannot tell work from a hang.",
    )
    def work_is_shown(case):
        case.model.context_chars = 10_000
        words, tool, summary = case.answer(), case.tool(seconds=10), case.answer()
        stalled = WireReply(deltas=[words, *[" and"] * 10], stalls=True)
        halves = [case.answer(), " " + case.answer()]
        question = case.ask(stalled, calls(case.call(tool)), Reply(deltas=halves))
        case.ask(case.answer(words=2500))
        case.model.topics[code_word(case.ask(case.answer()))].summaries.append(summary)

        def expect(trial):
            for wrong in (text for _, text in shown if type(text) is not str):
                raise Unmet(trial.end(question), f"`show` takes a str, and was given {wrong!r}.")
            end, started = trial.end(question), trial.runs(tool)[0]
            if words not in "".join(text for at, text in shown if at < 1):
                raise Unmet(trial.asked(question)[0], "Its first words were not shown at once.")
            if not any(tool.name in text for at, text in shown if at <= started.seconds):
                raise Unmet(started, f"`show` had not been given the name {tool.name}.")
            if (everything := "".join(text for _, text in shown)).count("".join(halves)) != 1:
                raise Unmet(end, "The pieces of this reply should be shown once, and unchanged.")
            if summary in everything:
                raise Unmet(trial.run.record.moments[-2], "A summary was shown to the user.")

        return expect

    holds(rng, work_is_shown, build=watched)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """Calls still run once, failures are still results, and a kill still loses nothing."""
    with new_part():
        holds(rng, lost_reply)
    holds(rng, "errors_are_results", "interruption_is_told", "kill_keeps_result", streaming=True)
