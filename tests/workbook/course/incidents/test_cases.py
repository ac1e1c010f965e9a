"""Every case is fair, and only its own answer earns much. NANOCORE_INCIDENTS says how many."""

import json
import os
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from statistics import mean

import pytest

from nanocore.audit.staging.scenario_file import load_scenario, parse_scenario
from nanocore.record import Received, Sent
from nanocore.workbook.course.incidents import case as making
from nanocore.workbook.course.incidents.answer import mark
from nanocore.workbook.course.incidents.case import make_case, reference_scenario
from nanocore.workbook.course.incidents.faults import COMPLAINTS, FAULTS, LEVELS
from nanocore.workbook.course.incidents.folder import FIRST_ANSWER, FIRST_SCENARIO
from nanocore.workbook.course.incidents.promises import RULES, breaches
from nanocore.workbook.lab.scenario_file import RECORDINGS
from tests.workbook.course.incidents.parts import answer, right_answer

SEEDS = int(os.environ.get("NANOCORE_INCIDENTS", "30"))


def calls(*names):
    return {"tool_calls": [{"id": name, "name": name} for name in names]}


# As many triggers as six steps hold: an empty reply, two calls, two rounds, a summary, an hour, a
# torn line, a way out, a stop in a tool, reasoning, keys that look alike and /status.
CATCH_ALL = {
    "path": "bus",
    "settings": {"streaming": True, "compact_after_tokens": 60},
    "tools": [{"name": n, "result": n * 99} for n in "abc"] + [{"name": "read_file"}],
    "sessions": {"a_b.jsonl": [{"role": "user", "content": "Old."}, "torn\n"]},
    "model": [
        {"text": ""},
        calls("a", "b") | {"reasoning": "Hm.", "seconds": 3600},
        {
            "tool_calls": [
                {
                    "id": "r",
                    "name": "read_file",
                    "arguments": {"path": "../workspace-old/notes.txt"},
                }
            ]
        },
        {"text": "One."},
        {"text": "Two."},
        calls("c"),
        *[{"error": "15000", "status": 400}] * 6,
    ],
    "steps": [
        {"hold": "tool:c"},
        {"send": "First.", "session": "a:b"},
        {"send": "Second.", "session": "a:b"},
        {"send": "/stop", "session": "a:b"},
        {"send": "Third.", "session": "a:b"},
        {"send": "/status", "session": "a_b"},
    ],
}


@pytest.fixture(scope="module")
def cases():
    return [make_case(str(seed)) for seed in range(SEEDS)]


@cache
def case_with(name):
    return making.case_of(name, "seed", FAULTS[name].level, FAULTS[name].symptom)


def share(truth, files):
    return sum(part.points for part in mark(truth, *files)) / 10


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_shows_in_a_case_and_its_reference_answer_is_right(name):
    fault, case = FAULTS[name], case_with(name)
    assert share(case.truth, right_answer(case.truth)) == 1
    replies = [sent for sent in case.record.of(Sent) if sent.session == case.chat]
    assert fault.symptom != "error" or any(sent.failed for sent in replies)


def test_a_case_shows_its_fault_and_an_untouched_answer_gets_nothing(cases):
    untouched = FIRST_ANSWER.format("tag").encode(), json.dumps(FIRST_SCENARIO).encode()
    for case in cases:
        assert len(case.record.turns) >= 12
        assert bool(breaches(case.record)) == bool(case.truth.fault)
        assert (share(case.truth, right_answer(case.truth)), share(case.truth, untouched)) == (1, 0)


def test_the_same_day_on_a_sound_runtime_breaks_no_rule(monkeypatch):
    found, play = [], making.play

    def soundly(scenario, fault, model):
        record, log = play(scenario, "", model)
        found.append(breaches(record))
        return record, log

    monkeypatch.setattr(making, "play", soundly)
    monkeypatch.setattr(making, "TRIES", 1 + SEEDS // 100)
    for name, fault in FAULTS.items():
        with pytest.raises(AssertionError, match="does not show"):
            making.case_of(name, name, fault.level, fault.symptom)
    assert found == [{}] * len(FAULTS) * making.TRIES


def test_the_rules_accuse_nanocore_of_nothing_in_the_scenarios_of_nanobot():
    accused = {
        path.stem: set(found)
        for path in RECORDINGS.glob("*.json")
        if (found := breaches(making.play(load_scenario(path))[0]))
    }
    # These two make a state fail on purpose.
    assert accused == {
        name: {"no_state_raises"} for name in ("state_raises_bus", "state_raises_direct")
    }


def test_a_complaint_names_no_rule_and_fits_several_faults_and_none():
    for symptom, (innocent, *complaints) in COMPLAINTS.items():
        assert len({f.rule for f in FAULTS.values() if symptom in (f.symptom, "vague")}) >= 2
        assert callable(innocent)
        assert not re.search("|".join(RULES).replace("_", " "), " ".join(complaints), re.I)


def test_a_seed_always_gives_the_same_case(cases):
    assert make_case("0").record == cases[0].record != cases[1].record


def test_a_neighbours_answer_earns_under_a_fifth(cases):
    pairs = pairwise(cases)
    earned = mean(share(own.truth, right_answer(other.truth)) for own, other in pairs)
    print(f"a neighbour's answer: {earned:.1%}")
    assert earned < 0.2


def test_the_most_common_answer_earns_under_a_fifth(cases):
    common = Counter(right_answer(case.truth) for case in cases).most_common(1)[0][0]
    earned = mean(share(case.truth, common) for case in cases)
    print(f"the most common answer: {earned:.1%}")
    assert earned < 0.2


@pytest.mark.parametrize("level", LEVELS)
def test_no_one_answer_earns_a_fifth_of_a_levels_points(level):
    """Worked out over every fault, for every rule, with the catch-all and each reference."""
    faults = {name: fault for name, fault in FAULTS.items() if fault.level == level}
    truths = [case_with(name).truth for name in faults]
    guesses = [answer(rule, 0, CATCH_ALL) for rule in {fault.rule for fault in faults.values()}]
    guesses += [answer(f.rule, 0, reference_scenario(name)) for name, f in faults.items()]
    best = max(mean(share(truth, guess) for truth in truths) for guess in guesses)
    print(f"level {level}: {best * (1 - making.SOUND_SHARE):.1%}")
    assert max(best * (1 - making.SOUND_SHARE), making.SOUND_SHARE) < 0.2


def test_a_call_after_a_cut_off_reply_counts_as_answered():
    model = [{"text": "I will", "finish_reason": "length"}, calls("a"), {"text": "Done."}]
    scenario = parse_scenario({"model": model, "steps": [{"send": "Go."}]})
    assert breaches(making.play(scenario)[0]) == {}


def test_each_level_has_more_to_read_and_the_last_has_false_leads_in_the_user_s_own_chat(cases):
    def troubled(case):
        turns = (t for t in case.record.turns.values() if t.moments[0].session == case.chat)
        return sum(turn.outcome != "finished" for turn in turns)

    first, second, third = ([case for case in cases if case.level == n] for n in LEVELS)
    lengths = [mean(len(case.record.turns) for case in each) for each in (first, second, third)]
    assert lengths[0] < lengths[1] < lengths[2] > 1.5 * lengths[0]
    assert mean(map(troubled, third)) > 2 > mean(map(troubled, first))


@pytest.mark.parametrize("name", ["", *(n for n, f in FAULTS.items() if f.symptom == "cost")])
def test_whoever_complains_of_the_cost_has_seen_a_status(name):
    case = case_with(name) if name else making.case_of("", "seed", 2, "cost")
    assert "/status" in [m.text for m in case.record.of(Received) if m.session == case.chat]
