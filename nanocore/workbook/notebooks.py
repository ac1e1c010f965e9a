"""Opening the lessons in JupyterLab, and writing their outputs afresh."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from nanocore.errors import NanocoreError


def jupyterlab_command(root: Path) -> list[str]:
    """Serves the whole workbook, so that a lesson's links to its exercises work."""
    _require("jupyterlab")
    return [
        *(sys.executable, "-m", "jupyterlab"),
        f"--ServerApp.root_dir={root}",
        "--LabApp.default_url=/lab/tree/lessons",
        f"--LabApp.app_settings_dir={Path(__file__).with_name('jupyter_settings')}",
    ]


def rerun(path: Path) -> None:
    """Run a notebook and save it with its new outputs. If a cell fails, it is left unchanged."""
    _require("nbclient")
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
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def _require(module: str) -> None:
    if find_spec(module) is None:
        raise NanocoreError("JupyterLab is not installed here. Run: pip install jupyterlab")
