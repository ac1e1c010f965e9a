"""The releases, taken from git. To hold a new one too, add its commit."""

import compileall
import io
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASES = ["216489b", "b0eb8e0"]


def since(commit):
    """For a test of something that earlier releases did not have."""
    return pytest.mark.parametrize("release", RELEASES[RELEASES.index(commit) :], indirect=True)


@dataclass(frozen=True)
class Release:
    commit: str
    workbook: Path  # All but the package, so that what runs here gets today's.
    package: Path

    def python(self, *arguments, cwd=None):
        """Run Python with the released package."""
        paths = [str(self.package), os.environ["PYTHONPATH"]]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        environment.pop("NANOCORE_CONFIG", None)
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd or self.workbook,
            env=environment,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    @cache
    def unpack(commit):
        command = ["git", "archive", "--format=zip", "-0", commit]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True)
        if archive.returncode:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"needs a clone with commit {commit} in its history")
        found = Release(commit, *map(tmp_path_factory.mktemp, ("workbook", "package")))
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(found.workbook)
        (found.workbook / "nanocore").rename(found.package / "nanocore")
        compileall.compile_dir(found.workbook / "exercises", quiet=2)
        assert str(found.package) in found.python("-c", "import nanocore; print(nanocore.__file__)")
        return found

    return unpack


@pytest.fixture(params=RELEASES)
def release(request, unpacked):
    return unpacked(request.param)
