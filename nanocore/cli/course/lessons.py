"""`nanocore lab`, `nanocore rerun` and `nanocore site`: the notebooks."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context) -> None:
    """Open the lessons in JupyterLab. Further options are passed on to it."""
    import signal
    import tempfile

    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.notebooks import start_jupyterlab

    with tempfile.TemporaryDirectory(prefix="nanocore-") as scratch:
        server = start_jupyterlab(Workbook.find().root, context.args, Path(scratch))
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for JupyterLab, which asks first.
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        raise typer.Exit(server.wait())


@app.command()
def rerun(
    notebooks: Annotated[list[Path] | None, typer.Argument(help="Default: every lesson.")] = None,
) -> None:
    """Run lessons, and save them with their new outputs."""
    from nanocore.workbook import notebooks as lessons
    from nanocore.workbook.course.workbook import Workbook

    for path in notebooks or sorted(Workbook.find().root.glob("lessons/*.ipynb")):
        lessons.rerun(path)
        print(f"Ran {path.name}")


@app.command()
def site(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
    only: Annotated[
        str | None, typer.Option(metavar="LIST", help="These exercises, such as 01-03,05.")
    ] = None,
) -> None:
    """Build the workbook, with no solutions, as a static site that runs in a browser."""
    import shlex

    from nanocore.workbook.course.authoring.handout import original
    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.site.build import build

    build(folder, Workbook.find(original()), only)
    print(f"Wrote a site in {folder}. Put all of it on a web server with HTTPS. To try it, run")
    print(f"  python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}")
