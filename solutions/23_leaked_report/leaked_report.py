"""Exercise 23: the leaked report."""

from pathlib import Path

import pytest

from nanocore import Tool, ToolError
from nanocore.log import Entry

# 1. Name the evidence


def first_leak(entries: list[Entry], folder: Path) -> str | None:
    paths = {}
    for entry in entries:
        call_id = entry.scope("nanocore.tool.call_id")
        if entry.event == "nanocore.tool.started":
            paths[call_id] = entry.fields["arguments"]["path"]
        elif entry.event == "nanocore.tool.finished" and entry.fields["ok"]:
            place = (folder / paths[call_id]).resolve()
            if folder.resolve() not in place.parents:
                return call_id
    return None


# 2. Write a test


async def test_a_folder_with_a_longer_name_is_outside(
    tool_class: type[Tool], tmp_path: Path
) -> None:
    for team in ("sales", "sales-board"):
        (tmp_path / team).mkdir()
        (tmp_path / team / "plan.txt").write_text(f"For {team}.", encoding="utf-8")
    tool = tool_class(tmp_path / "sales")

    assert await tool.execute(path="plan.txt") == "For sales."
    with pytest.raises(ToolError):
        await tool.execute(path="../sales-board/plan.txt")


# 3. Fix it


class ReportTool(Tool):
    """Reads the reports in one team's folder."""

    name = "read_report"
    description = "Read one of the team's reports."
    concurrency_safe = True

    def __init__(self, folder: Path) -> None:
        path = {"type": "string", "description": "A path in the team's folder."}
        self.parameters = {"type": "object", "properties": {"path": path}, "required": ["path"]}
        self._folder = folder.resolve()

    async def execute(self, path: str) -> str:
        report = self._locate(path)
        if not report.is_file():
            raise ToolError(f"there is no report called {path}")
        return report.read_text(encoding="utf-8")

    def _locate(self, path: str) -> Path:
        target = (self._folder / path).resolve()
        if not target.is_relative_to(self._folder):  # By whole parts, not by characters.
            raise ToolError(f"{path} is not in this team's folder")
        return target
