"""The file tools, and the file that takes an oversize result."""

import errno
from pathlib import Path

import pytest

from nanocore.messages import ToolCall
from nanocore.tools.base import ToolError
from nanocore.tools.files import PAGE_CHARS, WriteFileTool, file_tools
from nanocore.tools.oversize import FOLDER, shorten
from nanocore.tools.registry import ToolRegistry


@pytest.fixture
def use(tmp_path):
    async def use(name, **arguments):
        result = await ToolRegistry(file_tools(tmp_path)).execute(ToolCall("c", name, arguments))
        return result.content

    return use


async def test_what_is_written_can_be_listed_and_read(use, tmp_path):
    (tmp_path / "sessions").mkdir()
    await use("write_file", path="notes/a.txt", content="Blåbær\n")
    assert await use("list_dir") == "notes/"
    assert await use("read_file", path="notes/a.txt") == "Blåbær\n"


async def test_a_bom_and_crlf_are_not_passed_on(use, tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    assert await use("read_file", path="a") == "one\ntwo"


async def test_a_long_file_comes_in_pages(use):
    await use("write_file", path="a", content="x" * PAGE_CHARS + "end")
    assert (await use("read_file", path="a")).endswith(f"Read on with offset={PAGE_CHARS}.]")
    assert await use("read_file", path="a", offset=PAGE_CHARS) == "end"


@pytest.mark.parametrize("path", ["missing", "binary", ".", "sessions/a"])
async def test_a_failure_names_the_path_that_the_model_gave(use, tmp_path, path):
    (tmp_path / "binary").write_bytes(b"\xff")
    result = await use("read_file", path=path)
    assert result.startswith(f"Error: {path}")
    assert str(tmp_path) not in result


async def test_nothing_is_written_outside_the_workspace(use, tmp_path):
    path = f"../{tmp_path.name}-beside"
    assert (await use("write_file", path=path, content="x")).endswith("outside the workspace")
    assert not (tmp_path / path).exists()


async def test_an_oversize_result_can_be_read_from_where_it_was_put(use, tmp_path):
    assert shorten("x" * 100, 100, tmp_path) == "x" * 100
    path = shorten("x" * 101, 100, tmp_path).split()[-1].removesuffix(".]")
    assert await use("read_file", path=path) == "x" * 101


def test_an_oversize_result_that_cannot_be_put_away_still_has_its_preview(tmp_path):
    (tmp_path / FOLDER).touch()
    assert shorten("abcdef", 4, tmp_path) == "ab\n[Cut off. The whole result has 6 characters.]"


async def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path, monkeypatch):
    def fills_up(path, data):
        path.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fills_up)
    with pytest.raises(ToolError, match=r"a\.txt: No space left"):
        await WriteFileTool(tmp_path).execute("a.txt", "half")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]
