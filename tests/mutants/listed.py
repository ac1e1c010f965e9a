"""The mutants that are known to survive. `survivors/NN_name.toml` gives each a reason."""

from pathlib import Path

from nanocore.workbook.course.exercise import read_toml

FOLDER = Path(__file__).with_name("survivors")
HARMLESS = {
    "same": "behave the same",  # For every input that the README allows.
    "free": "differ where the README leaves a choice",
}
MISSED = "missed"  # It breaks the README, and so it counts against the checks.


def file_for(exercise):
    return FOLDER / f"{exercise.id}.toml"


def known_survivors(exercise):
    """Each listed mutant's name, with its kind."""
    path = file_for(exercise)
    kinds = read_toml(path) if path.exists() else {}
    return {
        name: kind
        for kind in (*HARMLESS, MISSED)
        for group in kinds.get(kind, ())
        if group["why"]
        for name in group["mutants"]
    }
