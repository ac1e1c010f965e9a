"""Finds a scenario's file, which may be one of the recordings of nanobot."""

from difflib import get_close_matches
from pathlib import Path

from nanocore.audit.staging.scenario import ScenarioError
from nanocore.audit.staging.scenario_file import load_scenario

__all__ = ["RECORDINGS", "find_scenario", "load_scenario"]

RECORDINGS = Path(__file__).with_name("nanobot") / "recordings"


def find_scenario(name: Path) -> Path:
    """The file itself, or failing that the recording of nanobot that has this name."""
    for path in (name, RECORDINGS / f"{name}.json"):
        if path.exists():
            return path
    known = [*(path.stem for path in RECORDINGS.iterdir()), *map(str, name.parent.glob("*.json*"))]
    advice = "".join(f" Did you mean {near}?" for near in get_close_matches(str(name), known, n=1))
    raise ScenarioError(f"there is no such file, and no recording of that name.{advice}")
