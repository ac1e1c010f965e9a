"""Shuts the process that runs an answer in, as far as this kernel allows. It needs no privilege."""

import ctypes
import os
import struct
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import nanocore
from nanocore.errors import NanocoreError
from nanocore.workbook.grading.sandbox import seccomp

PACKAGE = Path(nanocore.__file__).resolve().parent
MAX_NEW_PROCESSES = 256

_SYSTEM = """/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/share/zoneinfo /etc/ld.so.cache
    /etc/localtime /etc/mime.types /etc/ssl/certs /etc/ssl/openssl.cnf /dev/urandom"""

# Landlock's system calls, and its rights.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # How many there are. From version 5, 16.
_SCOPES_SIGNALS, _SIGNAL_SCOPE = 6, 2
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 21, 22, 38


@dataclass(frozen=True)
class Kernel:
    """What this machine offers."""

    landlock: int  # Its version, or 0.
    seccomp: bool

    @classmethod
    def probe(cls) -> "Kernel":
        if sys.platform != "linux":
            return cls(0, False)
        libc = ctypes.CDLL(None)
        filters = seccomp.knows_this_machine() and libc.prctl(_PR_GET_SECCOMP, 0, 0, 0, 0) >= 0
        return cls(max(0, libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)), filters)

    def gaps(self) -> list[str]:
        """What a submission could still do. Each is the end of "A submission can ..."."""
        gaps = []
        if not self.landlock:
            gaps.append("read and change your files, solutions and other students' work included")
        elif self.landlock < 3:
            gaps.append("empty your files, though not read them (Linux 6.2 prevents it)")
        if not self.seccomp:
            gaps.append("use the network, interfere with your programs and leave a process behind")
        return gaps

    def confine(self, exercise: Path, scratch: Path) -> None:
        """From now on this process reads Python and `exercise`, and writes only in `scratch`."""
        os.environ["HOME"] = str(scratch)
        if sys.platform != "linux":
            return
        _limit_processes()
        _drop_capabilities()
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if self.landlock:
            self._hide_files(exercise, scratch)
        if self.seccomp:
            code = seccomp.program(None if self.landlock >= _SCOPES_SIGNALS else os.getpid())
            held = ctypes.create_string_buffer(code)
            header = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
            _call("prctl", _PR_SET_SECCOMP, 2, header, 0, 0)

    def _hide_files(self, exercise: Path, scratch: Path) -> None:
        assert sys.platform == "linux"
        everything = 2 ** _RIGHTS_BY_VERSION.get(self.landlock, 16) - 1
        scope = _SIGNAL_SCOPE if self.landlock >= _SCOPES_SIGNALS else 0
        ruleset = _call("syscall", _CREATE_RULESET, struct.pack("QQQ", everything, 0, scope), 24, 0)
        rights = {
            path: _EXECUTE | _READ_FILE | (_READ_DIR if path.is_dir() else 0)
            for path in (*readable(), exercise)
        }
        rights |= {Path(os.devnull): _READ_FILE | _WRITE_FILE, scratch: everything}
        for path, allowed in rights.items():
            handle = os.open(path, os.O_PATH)
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, handle), 0)
            os.close(handle)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)


def readable() -> set[Path]:
    """Python, its libraries and nanocore. Not all of sys.path: a checkout's root is on it."""
    places: list[str | Path] = [PACKAGE, sysconfig.get_path("stdlib"), *_SYSTEM.split()]
    places += [entry for entry in sys.path if entry.endswith(("-packages", "lib-dynload"))]
    places += [sys.executable, Path(sys.prefix, "pyvenv.cfg"), Path(sys.base_prefix, "lib")]
    return {Path(os.path.realpath(place)) for place in places if os.access(place, os.F_OK)}


def keep_private(workbook: Path, *paths: Path | None) -> None:
    """Refuse any of these that lies where even a confined answer could read it."""
    for place in (workbook / "exercises", *readable()):
        for path in filter(None, [workbook, *paths]):
            if path.resolve().is_relative_to(place.resolve()):
                raise NanocoreError(f"Keep {path} outside {place}, which students can read.")


def _limit_processes() -> None:
    """The limit counts all of a user's threads, so it starts from those that exist."""
    assert sys.platform == "linux"
    import resource

    existing = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[2])
    _, ceiling = resource.getrlimit(resource.RLIMIT_NPROC)
    # In a container, the count may leave out threads that the limit includes.
    limit = max(existing, 2 * MAX_NEW_PROCESSES) + MAX_NEW_PROCESSES
    if ceiling == resource.RLIM_INFINITY or limit < ceiling:
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))


def _drop_capabilities() -> None:
    """Root keeps only its way past file modes, which it may need to reach Python's own files."""
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    _call("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[0] & 0b10
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _call(function: str, *arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(f"Confining the process failed: {os.strerror(ctypes.get_errno())}")
    return result
