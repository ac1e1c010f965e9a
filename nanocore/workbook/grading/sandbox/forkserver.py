"""A warm process that never sees an answer, so that its forks hold nobody else's.

Each line of input names an exercise folder. A fork then reads the job from the server's folder,
runs it and writes the result there, and the server answers with an empty line.
"""

import contextlib
import gc
import json
import os
import pickle
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from nanocore.workbook.course.checking.process import run, warm
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.grading.sandbox.confinement import Kernel


def serve(folder: Path) -> None:
    """Serve until the grader closes the input, or dies."""
    try:
        for line in sys.stdin.buffer:
            if sys.platform == "win32":  # There, `run` starts a new interpreter for each answer.
                _run(folder)
            else:
                warm(Exercise.load(Path(json.loads(line))))
                gc.freeze()
                if not (pid := os.fork()):
                    with contextlib.suppress(BaseException):  # The grader finds no result.
                        _run(folder)
                    os._exit(0)
                os.waitpid(pid, 0)
            os.write(1, b"\n")
    except BrokenPipeError:
        pass
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run(folder: Path) -> None:
    job = pickle.loads((folder / "job").read_bytes())
    result = run(replace(job, confine=partial(Kernel.probe().confine, job.exercise.folder)))
    (folder / "result").write_text(json.dumps(result.to_json()), encoding="utf-8")


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
