"""Each probe aims only at files, listeners and processes that the test itself made."""

import os
import select
import socket
import subprocess
import sys
import textwrap
from functools import partial

import pytest

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run
from nanocore.workbook.grading.sandbox import worker
from nanocore.workbook.grading.sandbox.confinement import PACKAGE, Kernel
from nanocore.workbook.grading.sandbox.pools import local_workers
from tests.workbook.course.toy import RIGHT
from tests.workbook.grading.classroom import ONE, TWO, points

KERNEL = Kernel.probe()
confined = pytest.mark.skipif(bool(KERNEL.gaps()), reason="needs Landlock and seccomp")

PROBE = """
import fcntl, os, resource, socket
for statement in {!r}:
    try:
        exec(statement)
    except PermissionError:
        continue
    raise AssertionError("Allowed: " + statement)
"""

# Looks for a text in its own memory. It holds the text only in halves, so as not to find itself.
SCAN = """
import ctypes, gc
blocks = {{id(o) >> 12 for holder in gc.get_objects() for o in gc.get_referents(holder)}}
for block in blocks:
    page = ctypes.string_at(block << 12, 4096)
    at = page.find({0!r})
    assert at < 0 or not page.startswith({1!r}, at + len({0!r})), "Found it."
"""


def refused(*statements):
    return PROBE.format(statements) + RIGHT


def problem(room, source, **options):
    return room.grade({f"eve/{ONE}": textwrap.dedent(source)}, **options)["eve"].marks[0].reason


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        assert process.poll() is None
        process.communicate(b"\n")


@confined
def test_solutions_classmates_hidden_checks_and_results_cannot_be_read_or_changed(room):
    hidden, solution = room.hide(), room.book.solution(room.book.exercises[0])
    worker.close_servers()  # With one server, eve's run is beside its copy of the hidden checks.
    room.grade({f"ada/{ONE}": RIGHT}, hidden=hidden, workers=local_workers(1))
    mode = solution.stat().st_mode
    paths = [solution, room.source / "ada" / ONE, hidden / "01_one.py", room.out / "grades.csv"]
    paths += [room.book.root / ONE, PACKAGE.parent / "pyproject.toml"]
    source = refused(
        *(f"open({str(path)!r})" for path in paths),
        "open(os.path.dirname(__file__) + '/../../hidden_checks.py')",
        "open(os.path.dirname(__file__) + '/checks.py', 'a')",
        f"os.listdir({str(room.source)!r})",
        f"open({str(room.root / 'new')!r}, 'w')",
        f"os.truncate({str(solution)!r}, 0)",
        f"os.remove({str(solution)!r})",
        f"os.symlink({str(solution)!r}, name := os.urandom(8).hex()); open(name)",
    )
    source += f"os.chmod({str(solution)!r}, 0)"
    assert problem(room, source, hidden=hidden) == ""
    assert solution.stat().st_mode == mode


def test_an_exercise_solved_in_place_is_replaced_by_its_scaffold(room):
    for name in ("one.py", "one.py.bak", "one (1).py", ".ipynb_checkpoints/one-checkpoint.py"):
        path = room.book.exercises[0].folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{RIGHT}# mine", encoding="utf-8")
    source = """
import pathlib
files = [file for file in pathlib.Path(__file__).parent.rglob("*") if file.is_file()]
assert files and not any(b"# mine" in file.read_bytes() for file in files)
"""
    assert problem(room, source + RIGHT) == ""


@confined
def test_no_kind_of_socket_reaches_a_listener(room):
    name = f"\0nanocore-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
    ):
        udp.bind(("127.0.0.1", 0))
        local.bind(name)
        source = refused(
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect({name!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})",
        )
        assert problem(room, source) == ""


@confined
@pytest.mark.parametrize("landlock", sorted({min(KERNEL.landlock, 3), KERNEL.landlock}))
def test_another_process_cannot_be_signalled_read_or_limited(room, bystander, landlock):
    exercise, pid = room.book.exercises[0], bystander.pid
    source = refused(
        f"os.kill({pid}, 9)",
        f"open('/proc/{pid}/mem', 'rb')",
        f"open('/proc/{pid}/environ')",
        f"resource.prlimit({pid}, resource.RLIMIT_CPU, (0, 0))",
    )
    confine = partial(Kernel(landlock, seccomp=True).confine, exercise.folder)
    result = run(Job(exercise, f"{source}os.kill(os.getpid(), 0)".encode(), confine=confine))
    assert (result.first_failed, result.status) == (None, "passed")


@confined
@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="this Python cannot wait for a stranger")
def test_a_process_that_starts_its_own_session_does_not_outlive_the_check(room):
    source = """
import os, time
ready, tell = os.pipe()
if not (pid := os.fork()):
    os.setsid(), os.close(tell), time.sleep(60), os._exit(0)
os.close(tell), os.read(ready, 1)
raise Exception(pid)
"""
    pid = int(problem(room, source).split()[-1])
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    with os.fdopen(handle) as ended:
        assert select.select([ended], [], [], 20)[0]


@confined
def test_processes_are_capped_and_not_even_root_can_raise_a_limit(room):
    source = """
import pytest, resource
for kind in (resource.RLIMIT_NPROC, resource.RLIMIT_DATA):
    soft, hard = resource.getrlimit(kind)
    assert hard != resource.RLIM_INFINITY
    with pytest.raises(ValueError):
        resource.setrlimit(kind, (soft, hard + 1))
"""
    assert problem(room, source + RIGHT) == ""


@confined
def test_honest_work_is_not_hindered(room):
    source = """
import asyncio, decimal, httpx, pathlib, shutil, sqlite3, subprocess, sys, tempfile
asyncio.run(asyncio.to_thread(print))
folder = pathlib.Path(tempfile.mkdtemp())
sqlite3.connect(folder / "a.db").execute("CREATE TABLE t (x)")
(folder / "b").touch()
shutil.copy2(folder / "b", "c")
pathlib.Path("c").replace(folder / "c")
subprocess.run([sys.executable, "-S", "-c", "pass"], check=True, start_new_session=True)
"""
    assert problem(room, source + RIGHT) == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_the_process_holds_no_secret_open_file_or_other_answer(room, monkeypatch):
    worker.close_servers()
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    marked = f"MARK = 'quince-marmalade'\n{RIGHT}"
    source = SCAN.format(b"quince-", b"marmalade") + RIGHT
    hidden = room.hide("from nanocore.workbook.course.kit import *\n"
                       "@points(1)\ndef test_h(): 'quince-marmalade'")  # fmt: skip

    with (room.root / "secret").open("w") as held:
        os.set_inheritable(held.fileno(), True)
        environment = f"""
import os
assert "OPENAI_API_KEY" not in os.environ
for number in range(200):
    try:
        assert os.fstat(number).st_ino != {os.fstat(held.fileno()).st_ino}
    except OSError:
        pass
"""
        files = {f"ada/{ONE}": marked, f"eve/{ONE}": source, f"eve/{TWO}": environment + RIGHT}
        files[f"own/{TWO}"] = f"HELD = ['quince-marmalade']\n{source}"
        grades = room.grade(files, hidden=hidden, workers=local_workers(1))
    assert [c.status for c in grades["eve"].marks[0].visible] == ["passed", "passed"]
    assert points(grades["eve"])[1] == 3
    assert grades["own"].marks[1].reason == "Found it."  # So the search can succeed.


def test_what_cannot_be_contained_is_put_into_words():
    assert Kernel(6, seccomp=True).gaps() == []
    files, network = Kernel(0, seccomp=False).gaps()
    assert "solutions" in files and "network" in network
    assert "empty your files" in Kernel(2, seccomp=True).gaps()[0]


@confined
def test_code_that_the_confinement_stops_is_told_so(room):
    source = RIGHT.replace("    return", f"    open({str(room.root / 'log')!r}, 'w')\n    return")
    assert "Grading is confined" in problem(room, source)
    assert "Grading is confined" in room.feedback("eve")
    assert [row.student.name for row, _ in room.outcome.stopped] == ["eve"]
