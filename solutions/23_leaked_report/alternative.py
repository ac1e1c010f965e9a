import asyncio
import os

import suspect

from nanocore import ToolError


def escapes(folder, path):
    way = os.path.relpath(os.path.realpath(folder / path), os.path.realpath(folder))
    return way.startswith(os.pardir + os.sep)


def first_leak(entries, folder):
    worked = {entry.context for entry in entries if entry.fields.get("ok")}
    asked = [e for e in entries if e.event == "nanocore.tool.started" and e.context in worked]
    leaks = [e for e in asked if escapes(folder, e.fields["arguments"]["path"])]
    return leaks[0].scope("nanocore.tool.call_id") if leaks else None


def test_only_the_folder_is_read(tool_class, tmp_path):
    (tmp_path / "a").mkdir()
    files = [tmp_path / "a" / "own", tmp_path / "a.txt"]
    for file in files:
        file.write_bytes(b"text")

    async def read_both():
        reads = (tool_class(tmp_path / "a").execute(path=str(file)) for file in files)
        return await asyncio.gather(*reads, return_exceptions=True)

    assert [type(result) for result in asyncio.run(read_both())] == [str, ToolError]


class ReportTool(suspect.ReportTool):
    async def execute(self, path):
        if escapes(self._folder, path):
            raise ToolError("not yours")
        return await super().execute(path)
