"""Prepares each kernel of the site, so that lessons and commands work there unchanged."""

import ast
import asyncio
import contextlib
import errno
import io
import json
import shlex
import sys
from collections.abc import Coroutine, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from nanocore.atomic import write_whole
from nanocore.workbook import browser
from nanocore.workbook.course.workbook import Workbook

DRIVE = Path("/drive")  # The files that the learner sees, and that the browser keeps.
NO_DRIVE = (
    "Python cannot reach your files here, so it cannot check them. "
    "That takes an address with https, and a window that is not private."
)

_HANDOUT = Path(__file__).parents[1] / "template"
_COMMANDS = ("check", "hint", "reset", "submit", "incident", "trace", "log", "session")
_UNLOCK = 8
_lock_holders: dict[int, Any] = {}  # Emscripten's open file, by inode. Once closed, it has no `fd`.


def start(shell: Any) -> None:
    _HANDOUT.rename(browser.WORKBOOK)
    if DRIVE.is_dir():
        _hand_out_records()
        _link_answers()
        shell.events.register("pre_run_cell", _link_the_rest)
    else:
        shell.events.register("pre_run_cell", lambda _: print(NO_DRIVE, file=sys.stderr))
    skipping = _Skipping()
    shell.events.register("pre_run_cell", skipping.note_cell)
    shell.set_custom_exc((browser.Unavailable, NameError), skipping.handle)
    shell.system = lambda line: _run_command(shell.var_expand(line, depth=1))
    vars(asyncio).update(run=_simulate)  # Pyodide's own cannot wait in every browser.
    # The kernel's fcntl is an empty stand-in, and filelock needs this much of it.
    vars(sys.modules["fcntl"]).update(flock=_flock, LOCK_EX=2, LOCK_NB=4, LOCK_UN=_UNLOCK)


def _flock(descriptor: int, operation: int) -> None:
    """An exclusive lock, held until its file is unlocked or closed. Nobody could end a wait."""
    opened = import_module("pyodide_js").FS.getStream(descriptor)
    holder = _lock_holders.get(opened.node.id)
    is_taken = holder is not None and isinstance(holder.fd, int) and holder.fd != descriptor
    if operation == _UNLOCK:
        if not is_taken:
            _lock_holders.pop(opened.node.id, None)
    elif is_taken:
        raise BlockingIOError(errno.EAGAIN, "The file is locked")
    else:
        _lock_holders[opened.node.id] = opened


def _simulate(work: Coroutine[Any, Any, Any], **_: object) -> Any:
    return import_module("nanocore.workbook.lab").simulate(work)


def _hand_out_records() -> None:
    """JupyterLite cannot take these from a server: it would parse each as one JSON value."""
    for record in browser.WORKBOOK.rglob("*.jsonl"):
        copy = DRIVE / record.relative_to(browser.WORKBOOK)
        if not copy.exists() or copy.read_bytes() != record.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_whole(copy, record.read_bytes())


# Each look at the drive is a round trip to the page. So checks are read from a workbook in memory,
# and only what is the learner's own is a link to the drive.


def _link_answers() -> None:
    for answer in {exercise.file for exercise in Workbook.find().exercises}:
        answer.unlink()
        answer.symlink_to(DRIVE / answer.relative_to(browser.WORKBOOK))
    if not (DRIVE / ".nanocore").exists():
        (DRIVE / ".nanocore").mkdir()


def _link_the_rest(cell: object) -> None:
    for path in DRIVE.iterdir():
        with contextlib.suppress(FileExistsError):
            (browser.WORKBOOK / path.name).symlink_to(path)


class _Screen(io.TextIOBase):
    """The kernel's own stream would accept bytes, and then lose them."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write("" + text)
        return len(text)

    def isatty(self) -> bool:
        return True


def _run_command(line: str) -> None:
    """`!nanocore ...` runs in the kernel. There is no other program."""
    if not DRIVE.is_dir():  # That has been said, and a submission would lack the learner's work.
        return
    match words := shlex.split(line):
        case ["nanocore", command, *_] if command in (*_COMMANDS, "--help", "--version"):
            sys.argv = words
        case _:
            known = ", ".join(_COMMANDS)
            print(f"In a browser, `!` runs only these commands of nanocore: {known}.")
            return
    try:
        with (
            contextlib.redirect_stdout(_Screen(sys.stdout)),
            contextlib.redirect_stderr(_Screen(sys.stderr)),
            browser.outside_the_notebook(),
        ):
            import_module("nanocore.cli.main").main()
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
    # The page then reloads any open file that the command has changed.
    import_module("js").BroadcastChannel.new("nanocore commands").postMessage(command)


def _defined_in(code: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Name(name, ast.Store()) | ast.alias(asname=str(name)) | ast.alias(name):
                yield name
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name


class _Skipping:
    """Passes over a cell that `needs` more than a browser, and those that use what it defines."""

    def __init__(self) -> None:
        self._source = ""
        self._lacking: dict[str | None, str] = {}  # Why each name was never defined.

    def note_cell(self, cell: Any) -> None:
        self._source = cell.raw_cell.strip()

    def handle(self, shell: Any, kind: type, error: BaseException, *rest: Any, **more: Any) -> None:
        """Without a traceback the cell counts as run, so Run All goes on."""
        reason = self._lacking.get(error.name) if isinstance(error, NameError) else str(error)
        if reason is None:
            shell.showtraceback((kind, error, *rest), **more)
            return
        self._lacking |= dict.fromkeys(_defined_in(shell.transform_cell(self._source)), reason)
        saved = list(self._saved_outputs())
        print(f"{reason} On a computer, it shows:" if saved else reason)
        for output in saved:
            data = output.get("data") or {"text/plain": output.get("text", "")}
            shell.display_pub.publish({kind: "".join(text) for kind, text in data.items()})

    def _saved_outputs(self) -> Iterator[dict[str, Any]]:
        for lesson in browser.WORKBOOK.glob("lessons/*.ipynb"):
            for cell in json.loads(lesson.read_bytes())["cells"]:
                if "".join(cell["source"]).strip() == self._source:
                    yield from cell.get("outputs", [])
                    return
