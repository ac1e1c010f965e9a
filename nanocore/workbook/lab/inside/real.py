"""A real runtime that records itself, for `--record`."""

from pathlib import Path
from typing import Any

from nanocore.agent.loop import AgentLoop
from nanocore.audit.staging.scenario import Scenario
from nanocore.audit.staging.stage import Stage
from nanocore.log import Logger, TeeLogger
from nanocore.providers.base import LLMProvider
from nanocore.record.file import record_to
from nanocore.tools.base import Tool
from nanocore.tools.registry import ToolRegistry
from nanocore.workbook.lab.inside.runtime_recorder import RuntimeRecorder


class RecordedLoop(AgentLoop):
    def __init__(
        self, provider: LLMProvider, workspace: Path, *, record: Path, logger: Logger, **parts: Any
    ) -> None:
        recorder = record_to(record, settings=vars(parts["settings"]), kind=RuntimeRecorder)
        stage, both = Stage(Scenario(steps=[]), recorder, provider), TeeLogger(logger, recorder)
        super().__init__(
            stage.model, workspace, probes=[recorder], bus=recorder.bus(), logger=both, **parts
        )
        self.tools = _WatchedTools(self.tools, stage)
        recorder.attach(self)


class _WatchedTools(ToolRegistry):
    def __init__(self, so_far: ToolRegistry, stage: Stage) -> None:
        super().__init__(stage.watch(tool) for tool in map(so_far.get, so_far.names) if tool)
        self._stage = stage

    def register(self, tool: Tool) -> None:
        super().register(self._stage.watch(tool))
