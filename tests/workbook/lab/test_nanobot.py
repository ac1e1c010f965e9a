"""nanocore against the recordings of nanobot."""

from dataclasses import replace

import pytest

from nanocore.workbook import lab
from nanocore.workbook.lab import nanobot
from nanocore.workbook.lab.nanobot.to_recording import to_recording


@pytest.mark.parametrize("name", nanobot.names())
def test_we_agree_with_nanobot_except_where_we_say_why(name):
    recording = nanobot.load(name)
    evidence = lab.run(recording.scenario)
    assert recording.differences(evidence, deliberate=False) == []
    assert bool(recording.differences(evidence)) == bool(recording.why_we_differ)
    assert evidence.loose_ends == []


def test_no_recording_or_departure_has_gone_missing():
    reasons = [nanobot.load(name).why_we_differ for name in nanobot.names()]
    assert (len(reasons), sum(map(bool, reasons))) == (46, 7)


def test_another_answer_is_found_with_its_place():
    recording = nanobot.load("tool_free_direct")
    differences = recording.differences(lab.run(replace(recording.scenario, model=["Other."])))
    assert ("turns/0/replies/0", "Other.") in [(one.place, one.nanocore) for one in differences]


def test_turns_released_together_interleave_as_in_nanobot():
    steps = [lab.Send("A?", "lab:a"), lab.Send("B?", "lab:b")]
    steps = [lab.Hold("state:RUN"), *steps, lab.Release("state:RUN")]
    evidence = lab.run(lab.Scenario(path="bus", model=["1", "2"], steps=steps))
    labels = [label.split()[-1] for label in to_recording(evidence)["timeline"]]
    labels = [label for label in labels if label in ("model:1", "model:2", "reply")]
    assert labels == ["model:1", "model:2", "reply", "reply"]
