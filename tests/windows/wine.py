"""Windows Python under Wine, set up once in `.nanocore/wine`.

It needs Debian's wine, wine64 and binutils-mingw-w64-x86-64, and micromamba.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".nanocore" / "wine"
PYTHON = HOME / "python"
VERSION = "3.11"
PROGRAMS = ("wine", "wineserver", "micromamba", "x86_64-w64-mingw32-ld")
# pip picks dependencies for the machine that it runs on, so it has to be told of these.
ONLY_ON_WINDOWS = ("colorama", "win32-setctime")
# Rust extensions such as pydantic's need this DLL, which Wine has only from version 9.
RANDOM_DLL = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "HOME": str(HOME),
    "LANG": "C.UTF-8",  # For the names of files. Python still gets Windows-1252.
    "WINEPREFIX": str(HOME / "prefix"),
    "WINEPATH": ";".join(f"Z:{PYTHON / each}" for each in ("", "Scripts", "Library/bin")),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # Or Wine offers to download them.
}


def windows(*command: object, folder: Path = HOME, status: int = 0) -> str:
    """Run a Windows program, and return what it printed. Under Wine that has to be a pipe."""
    done = subprocess.run(
        ["wine", *map(str, command)],
        cwd=folder,
        env=ENVIRONMENT,
        input=b"",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1800,
    )
    said = done.stdout.decode(errors="replace").replace("\r\n", "\n")
    assert done.returncode == status, said
    return said


def install(wheel: Path) -> None:
    """Have Windows' own pip install the wheel, from files that this machine's pip has fetched."""
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        raise RuntimeError(f"Not found: {', '.join(missing)}. {__doc__}")
    if (PYTHON / "bcryptprimitives.dll").exists():
        _boot()
    else:
        _set_up()
    pins = ["--quiet", "--disable-pip-version-check", "-c", ROOT / "requirements.lock"]
    target = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:"]
    pip = [sys.executable, "-m", "pip", "download", "--dest", HOME / "wheels", *pins, *target]
    pinned = (ROOT / "requirements.lock").read_text(encoding="utf-8").split()
    extra = [pin for pin in pinned if pin.partition("==")[0] in ONLY_ON_WINDOWS]
    subprocess.run([*pip, wheel, *extra], check=True)
    (HOME / "wheels" / wheel.name).unlink()
    offline = ["--no-index", "--find-links", "wheels", *pins[:-1], f"Z:{pins[-1]}"]
    windows("python", "-m", "pip", "install", *offline, f"Z:{wheel}")


def _boot() -> None:
    """Left to itself, Wine boots for each command, which then waits for it to shut down."""
    (HOME / "prefix").mkdir(exist_ok=True)
    unseen = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent=600"], env=ENVIRONMENT, **unseen)
    subprocess.run(["wine", "wineboot"], env=ENVIRONMENT, check=True, **unseen)


def _set_up() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    conda = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "--prefix", PYTHON]
    subprocess.run([*conda, "-c", "conda-forge", f"python={VERSION}"], check=True)
    _boot()
    windows("python", "-m", "ensurepip")
    (HOME / "random.def").write_text(RANDOM_DLL, encoding="utf-8")
    link = ["x86_64-w64-mingw32-ld", "--shared", "--entry", "0", HOME / "random.def"]
    subprocess.run([*link, "-o", PYTHON / "bcryptprimitives.dll"], check=True)
