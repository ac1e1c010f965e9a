"""What must happen before the commands are imported."""

import atexit
import gc
import os
import sys


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else ""
    if command in ("check", "watch", "hint", "verify"):
        _fix_the_order_of_sets()
    atexit.register(gc.freeze)  # Or Python would look for garbage among its modules as it ends.
    if command != "check":
        from nanocore.cli import main as commands

        return commands.main()

    gc.disable()  # This process is brief, and holds little but the modules that it imports.
    from nanocore.cli.console import said_plainly
    from nanocore.cli.course.check import run_check

    with said_plainly():
        sys.exit(run_check(sys.argv[2:]))


def _fix_the_order_of_sets() -> None:
    """It must be the same in a check, its replay and grading, and Python sets it at start-up."""
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.environ["PYTHONHASHSEED"] = "0"
        again = [sys.executable, *sys.orig_argv[1:]]
        if sys.platform != "win32":
            os.execv(sys.executable, again)
        elif "--pdb" in sys.argv:  # On Windows, every other check starts a new Python anyway.
            import subprocess

            sys.exit(subprocess.call(again))
