"""Exercise 23: the leaked report. README.md has the task."""

import os
from pathlib import Path

import pytest

from nanocore import Tool, ToolError
from nanocore.log import Entry

# 1. Name the evidence


def first_leak(entries: list[Entry], folder: Path) -> str | None:
    """The id of the first call that gave the model a file from outside the folder."""
    raise NotImplementedError


# 2. Write a test


async def test_the_tool(tool_class: type[Tool], tmp_path: Path) -> None:
    """Passes on a tool that keeps its promises, and fails on the suspect."""
    raise NotImplementedError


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
        if not os.path.normcase(target).startswith(os.path.normcase(self._folder)):
            raise ToolError(f"{path} is not in this team's folder")
        return target
