"""A tool's paths stay inside the workspace."""

import sys

import pytest

from nanocore.security.paths import confine


@pytest.mark.parametrize("path", ["a.txt", "b/../a.txt", "sessions/../a.txt"])
def test_a_path_inside_is_resolved(tmp_path, path):
    assert confine(tmp_path, path) == tmp_path.resolve() / "a.txt"


@pytest.mark.parametrize("path", ["..", "../work-old/a", "sessions/a", "Logs", "a/../checkpoints"])
def test_a_path_outside_or_in_the_runtimes_folders_is_refused(tmp_path, path):
    with pytest.raises(PermissionError):
        confine(tmp_path / "work", path)


def test_an_absolute_path_does_not_lead_out(tmp_path):
    with pytest.raises(PermissionError, match="outside the workspace"):
        confine(tmp_path / "work", str(tmp_path / "a.txt"))


@pytest.mark.skipif(sys.platform == "win32", reason="links need privilege")
def test_a_link_does_not_lead_out(tmp_path):
    (workspace := tmp_path / "work").mkdir()
    (workspace / "link").symlink_to(tmp_path, target_is_directory=True)
    with pytest.raises(PermissionError, match="outside the workspace"):
        confine(workspace, "link/a.txt")
