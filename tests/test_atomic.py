"""A file is replaced whole or not at all."""

import errno
import sys

import pytest

from nanocore.atomic import replacing, write_whole


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    return tmp_path / "old.txt"


def test_the_new_content_takes_the_place_of_the_old(old):
    write_whole(old, "blå\r\n")
    assert (old.read_bytes(), list(old.parent.iterdir())) == ("blå\r\n".encode(), [old])


def test_a_failed_write_leaves_the_old_file_and_names_it(old):
    with pytest.raises(OSError) as raised, replacing(old) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(old)
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


def test_a_missing_folder_is_reported_with_the_name_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        write_whole(tmp_path / "no" / "a.txt", "")
    assert raised.value.filename == str(tmp_path / "no" / "a.txt")


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_a_link_stays_a_link_and_a_mode_is_kept(old):
    old.chmod(0o700)
    (link := old.with_name("link")).symlink_to(old)
    write_whole(link, b"new")
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", 0o700)
