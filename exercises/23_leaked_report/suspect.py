"""The tool as the firm runs it. Leave this as it is, and fix the copy in your own file."""

import os
from pathlib import Path

from nanocore import Tool, ToolError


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
