"""The `nanocore` command."""

import os
import sys


def main() -> None:
    # The order of a set must be the same in a check, its replay and grading. Python fixes it at
    # start-up, so these commands start again, before anything slow is imported.
    checks = sys.argv[1:2] in (["check"], ["watch"], ["hint"], ["verify"])
    if checks and os.environ.get("PYTHONHASHSEED") != "0":
        os.environ["PYTHONHASHSEED"] = "0"
        again = [sys.executable, *sys.orig_argv[1:]]
        if sys.platform != "win32":
            os.execv(sys.executable, again)
        elif "--pdb" in sys.argv:  # On Windows, every other check starts a new Python anyway.
            import subprocess

            sys.exit(subprocess.call(again))

    from nanocore.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
