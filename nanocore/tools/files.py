"""Three tools for the files in the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.security.paths import RESERVED, confine
from nanocore.security.secrets import redact
from nanocore.tools.base import Tool, ToolError, taking

PAGE_CHARS = 12_000
MAX_FILE_BYTES = 20_000_000

PATH = {"type": "string", "description": "A path relative to the workspace."}
OFFSET = {"type": "integer", "minimum": 0, "description": "Characters to skip."}


class _FileTool(Tool):
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace

    @contextmanager
    def _at(self, path: str) -> Iterator[Path]:
        """Give the confined path, and word any failure with the path that the model knows."""
        try:
            yield confine(self._workspace, path)
        except OSError as error:
            reason = f"{path}: {error.strerror}" if error.strerror else str(error)
            raise ToolError(reason) from error
        except UnicodeDecodeError as error:
            raise ToolError(f"{path} is not UTF-8 text") from error


class ReadFileTool(_FileTool):
    name = "read_file"
    description = "Read a text file. A long file comes in pages."
    parameters = taking("path", path=PATH, offset=OFFSET)
    concurrency_safe = True

    async def execute(self, path: str, offset: int = 0) -> str:
        with self._at(path) as file:
            if file.stat().st_size > MAX_FILE_BYTES or not file.is_file():
                raise ToolError(f"{path} is not a file of at most {MAX_FILE_BYTES:,} bytes")
            # Redact before cutting, or a key could be split over two pages.
            text = redact(file.read_text(encoding="utf-8-sig"))
        end = offset + PAGE_CHARS
        more = f"\n[There is more. Read on with offset={end}.]" if end < len(text) else ""
        return text[offset:end] + more


class WriteFileTool(_FileTool):
    name = "write_file"
    description = "Write a text file, replacing it if it exists."
    parameters = taking("path", "content", path=PATH, content={"type": "string"})

    async def execute(self, path: str, content: str) -> str:
        with self._at(path) as file:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(file, content.encode("utf-8", "replace"))
        return f"Wrote {len(content)} characters to {path}."


class ListDirTool(_FileTool):
    name = "list_dir"
    description = "List a folder. The names of folders end in a slash."
    parameters = taking(path=PATH)
    concurrency_safe = True

    async def execute(self, path: str = ".") -> str:
        with self._at(path) as folder:
            hidden = RESERVED if folder == self._workspace.resolve() else ()
            entries = [entry for entry in folder.iterdir() if entry.name not in hidden]
        names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
        return "\n".join(names) or "(The folder is empty.)"


def file_tools(workspace: Path) -> list[Tool]:
    return [ReadFileTool(workspace), WriteFileTool(workspace), ListDirTool(workspace)]
