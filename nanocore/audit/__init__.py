"""Judges any agent: cases provoke it, a driver records it, and properties read the record.

Each name here is imported on first use, so that pytest's plugin and `nanocore check` pay nothing.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nanocore.audit.auditing import audit as audit
    from nanocore.audit.drivers.program import program as program
    from nanocore.audit.drivers.simulated import AgentFile as AgentFile
    from nanocore.audit.exploring.conversation import load_case as load_case
    from nanocore.audit.exploring.search import explore as explore
    from nanocore.audit.exploring.search import run_case as run_case
    from nanocore.audit.properties import PROPERTIES as PROPERTIES
    from nanocore.audit.properties import judge as judge
    from nanocore.audit.properties.property import CannotJudge as CannotJudge
    from nanocore.audit.properties.property import Violation as Violation
    from nanocore.audit.properties.property import always as always
    from nanocore.audit.rules import RULES as RULES
    from nanocore.audit.rules.builder import calls as calls
    from nanocore.audit.rules.rule import rule as rule
    from nanocore.audit.served.fake import serving as serving

_HOMES = {
    "PROPERTIES": "properties",
    "judge": "properties",
    "always": "properties.property",
    "Violation": "properties.property",
    "CannotJudge": "properties.property",
    "RULES": "rules",
    "rule": "rules.rule",
    "calls": "rules.builder",
    "audit": "auditing",
    "AgentFile": "drivers.simulated",
    "program": "drivers.program",
    "explore": "exploring.search",
    "run_case": "exploring.search",
    "load_case": "exploring.conversation",
    "serving": "served.fake",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nanocore.audit' has no attribute {name!r}")
    return getattr(import_module(f"nanocore.audit.{_HOMES[name]}"), name)
