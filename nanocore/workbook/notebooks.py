"""Opening the lessons in JupyterLab, and writing their outputs afresh."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_extra

# What make hands down. Left in place, the ARGS of `make lab` would reach every later make.
_FROM_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "ARGS", "EX")
# make reads this before any Makefile, so that the learner's targets work in every folder.
_TARGETS = """\
ifeq ($(wildcard GNUmakefile makefile Makefile),)
.PHONY: check watch hint reset solution submit
check watch hint reset solution submit:
\t@nanocore $@ $(EX) $(ARGS)
endif
"""


def start_jupyterlab(root: Path, options: list[str], scratch: Path) -> subprocess.Popen[bytes]:
    """Serve the whole workbook, so that a lesson's links to its exercises work.

    Its terminals and kernels find `nanocore`, `python` and `pytest` as if this environment were
    active. `scratch` must last as long as the server.
    """
    require_extra("lab", "nanocore lab", "jupyterlab")
    command = [
        *(sys.executable, "-m", "jupyterlab"),
        f"--ServerApp.root_dir={root}",
        "--LabApp.default_url=/lab/tree/lessons",
        f"--LabApp.app_settings_dir={Path(__file__).with_name('jupyter_settings')}",
    ]
    if sys.platform != "win32":
        # Printed paths start at the root. No login shell, which would set PATH afresh.
        shell = ["sh", "-c", 'cd "$0" && exec "${SHELL:-sh}"', str(root)]
        command.append(f"--ServerApp.terminado_settings={ {'shell_command': shell}!r}")
    (scratch / "targets.mk").write_text(_TARGETS, encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if name not in _FROM_MAKE}
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment["MAKEFILES"] = str(scratch / "targets.mk")
    return subprocess.Popen([*command, *options], env=environment)


def rerun(path: Path) -> None:
    """Run a notebook and save it with its new outputs. If a cell fails, it is left unchanged."""
    require_extra("lab", "nanocore rerun", "jupyterlab")
    import nbclient
    import nbformat
    from nbclient.exceptions import CellExecutionError

    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except ValueError:
        raise NanocoreError(f"{path} is not a notebook") from None
    os.environ.pop("NANOCORE_CONFIG", None)  # A saved output must not come from a real model.
    try:
        nbclient.execute(
            notebook,
            cwd=str(path.parent),
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=["--IPKernelApp.log_level=ERROR"],
        )
    except CellExecutionError as error:
        raise NanocoreError(f"a cell of {path} raised {error.ename}: {error.evalue}") from None
    notebook.metadata["language_info"] = {"name": "python"}  # The rest differs between machines.
    write_whole(path, nbformat.writes(notebook) + "\n")
