"""The lab: run a scenario on the real runtime, in simulated time, and get its evidence.

For example: `lab.run(lab.Scenario(model=["Hi."], steps=[lab.Send("Hello.")]))`.
"""

from nanocore.audit.staging.scenario import (
    Crash,
    Do,
    Fail,
    Hold,
    Release,
    Scenario,
    ScenarioError,
    ScriptedTool,
    Send,
    Slow,
    SwitchModel,
    ToolRun,
)
from nanocore.audit.staging.simulation import simulate
from nanocore.providers.fake import Reply
from nanocore.workbook.browser import needs
from nanocore.workbook.lab import draw
from nanocore.workbook.lab.cache import PrefixCache
from nanocore.workbook.lab.evidence import Evidence, Turn
from nanocore.workbook.lab.experiment import Experiment, run, start
from nanocore.workbook.lab.inside.target import Runtime
from nanocore.workbook.lab.predictions import Predictions

__all__ = [
    "Crash",
    "Do",
    "Evidence",
    "Experiment",
    "Fail",
    "Hold",
    "Predictions",
    "PrefixCache",
    "Release",
    "Reply",
    "Runtime",
    "Scenario",
    "ScenarioError",
    "ScriptedTool",
    "Send",
    "Slow",
    "SwitchModel",
    "ToolRun",
    "Turn",
    "draw",
    "needs",
    "run",
    "simulate",
    "start",
]
