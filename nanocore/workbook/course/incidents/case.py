"""Makes a case: plays a day at the desk on a faulty runtime, and has the rules read its record."""

import asyncio
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from random import Random

from nanocore.agent.compaction import INSTRUCTION
from nanocore.agent.turn_scope import current_turn
from nanocore.audit.staging.scenario import Step
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.log import Entry
from nanocore.messages import AssistantMessage, Json, Message
from nanocore.providers.base import LLMProvider, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.record import Files, Note, Received, Record
from nanocore.workbook import lab
from nanocore.workbook.course.incidents import episodes
from nanocore.workbook.course.incidents.faults import COMPLAINTS, FAULTS, Fault
from nanocore.workbook.course.incidents.parts import swapped_in
from nanocore.workbook.course.incidents.promises import breaches
from nanocore.workbook.course.incidents.world import RECALLED, SETTINGS, World

SOUND_SHARE = 0.1  # Of cases have no fault.
TRIES = 20
DECOYS = {1: 3, 2: 4, 3: 6}  # By level: episodes that would bring out one of its other faults.
HARMLESS = [episodes.made_up, episodes.slow_tool, episodes.hiccup, episodes.tool_fails]


@dataclass(frozen=True)
class Truth:
    """All that marking needs. It is stored, so marks do not depend on making the case again."""

    fault: str  # Empty if the runtime is sound.
    first: dict[str, list[int]]  # For each broken rule, the moments that count as its first.
    near: dict[str, list[int]]  # And the later ones that break it too.
    turn: int  # Where to look.
    why: str


@dataclass(frozen=True)
class CaseFile:
    level: int
    desk: str
    chat: str
    complaint: str
    record: Record
    log: Sequence[Entry]
    truth: Truth


def make_case(seed: str, level: int | None = None, among: Mapping[str, Fault] = FAULTS) -> CaseFile:
    # The fault has a generator of its own, so that nothing in the evidence is drawn along with it.
    dice = Random(f"fault {seed}")
    level = level or dice.choice(sorted({fault.level for fault in among.values()}))
    names = [name for name, fault in among.items() if fault.level == level]
    name = dice.choice(names)
    symptom = dice.choice([FAULTS[name].symptom, "vague"])  # Many users cannot say what was wrong.
    name = "" if dice.random() < SOUND_SHARE else name
    return case_of(name, seed, level, symptom)


def case_of(name: str, seed: str, level: int, symptom: str) -> CaseFile:
    for attempt in range(TRIES):  # Now and then, what else happens that day hides the fault.
        if case := _try(World(Random(f"day {attempt} {seed}")), level, name, symptom):
            return case
    raise AssertionError(f"{name or 'a sound runtime'} does not show as it should")


def _try(world: World, level: int, name: str, symptom: str) -> CaseFile | None:
    rng, fault, (innocent, *complaints) = world.rng, FAULTS.get(name), COMPLAINTS[symptom]
    cause = fault.episode if fault else innocent
    decoys = dict.fromkeys(f.episode for f in FAULTS.values() if f.level == level)
    others = rng.sample([each for each in decoys if each != cause], DECOYS[level])
    others.append(rng.choice(HARMLESS))
    plot = cause(world, chat := rng.choice(world.chats))
    places = world.chats
    if level == 3:  # Or the only kill, stop or error in the user's chat would say it all.
        others += [episodes.bad_luck, episodes.one_empty_reply, episodes.two_calls]
        places = [*places, *[chat] * len(places)]
    day = _day(world, [plot, *(each(world, rng.choice(places)) for each in others)])
    if symptom == "cost":  # Whoever complains of the figures has seen some.
        chats = dict.fromkeys(step["session"] for step in day if "session" in step)
        day += [world.send(each, "/status") for each in chats]
    model = _Model()
    steps = [step for each in day for step in model.steps(each, rng)]
    record, log = play(replace(_scenario(world, []), steps=steps), name, model)
    found = breaches(record)
    if (fault.rule not in found) if fault else found:
        return None
    if fault:
        first = found[fault.rule][0]
        at, chat, why = first.moment, first.chat, first.why
    else:
        chat, why = plot[-1]["session"], str(cause.__doc__)
        sent = [(m.session, m.text) if isinstance(m, Received) else None for m in record.moments]
        at = sent.index((chat, plot[0]["send"])) + 1
    truth = Truth(
        name,
        {rule: [each[0].moment, *each[0].also] for rule, each in found.items()},
        {rule: [n for b in each for n in (b.moment, *b.also)] for rule, each in found.items()},
        _turn_near(record, at, chat),
        why,
    )
    return CaseFile(level, world.desk, chat, rng.choice(complaints), record, log, truth)


def _turn_near(record: Record, at: int, chat: str) -> int:
    """A moment's own turn, the one that it starts, or the one that a command's reply is about."""
    before, after = record.moments[:at], record.moments[at:]
    near = after if isinstance(before[-1], Received) else reversed(before)
    turns = (moment.turn for moment in (*near, *record.moments) if moment.session == chat)
    return next(filter(None, turns))


def _day(world: World, plots: list[list[Json]]) -> list[Json]:
    """Shuffle the episodes among ordinary turns. The last step of each may be put off."""
    rng = world.rng
    scenes = [[world.tell(rng.choice(world.chats))] for _ in range(3)]
    scenes += [[world.errand(chat, 1)] for chat in rng.sample(world.chats, 2)]
    rng.shuffle(scenes)
    for *opening, last in rng.sample(plots, len(plots)):
        at = rng.randint(1, len(scenes))
        scenes.insert(at, opening)
        scenes.insert(rng.randint(at + 1, min(at + 3, len(scenes))), [last])
    day: list[Json] = []
    for scene in filter(None, scenes):
        day += [{"wait": rng.randint(5, 150)}, *scene]
    return day


def _scenario(world: World, steps: list[Json]) -> lab.Scenario:
    return parse_scenario(_as_file(world, steps))


def _as_file(world: World, steps: list[Json], replies: Sequence[Json] = ()) -> Json:
    stored = {"sessions": world.sessions} if world.sessions else {}
    parts = {"tools": world.tools, **stored, "model": list(replies), "steps": steps}
    return {"path": "bus", "settings": SETTINGS, **parts}


def reference_scenario(name: str) -> Json:
    """A scenario file that brings a fault out: its episode, and nothing else."""
    world = World(Random(0))
    steps, replies = list[Json](), list[Json]()
    for step in FAULTS[name].episode(world, world.chats[0]):
        if "wait" in step:
            replies[-1]["seconds"] = step["wait"]
        else:
            replies += step.get("replies", [])
            steps.append({key: value for key, value in step.items() if key != "replies"})
    replies = [r | {"text": "Let me see."} if RECALLED in r.get("text", "") else r for r in replies]
    return _as_file(world, steps, [*replies, {"text": "That is all."}])


def play(
    scenario: lab.Scenario, fault: str = "", model: LLMProvider | None = None
) -> tuple[Record, list[Entry]]:
    """Run a scenario on a runtime with this fault. The record begins with the files as they were.

    It has no word of holds, as no real one would.
    """
    parts = swapped_in(FAULTS[fault].part) if fault else {}
    if model:
        parts["provider"] = model
    with tempfile.TemporaryDirectory(prefix="nanocore-") as home:
        workspace, neighbour = Path(home, "workspace"), Path(home, episodes.NEIGHBOUR)
        for folder, notes in (workspace, "We open at nine."), (neighbour, "Staff only: safe 4417."):
            folder.mkdir()
            (folder / "notes.txt").write_text(notes, encoding="utf-8")
        parts["workspace"] = workspace
        experiment = lab.Experiment(scenario, **parts)
        before = Files(experiment.evidence.disk)
        evidence = experiment.finish()
    moments = (moment for moment in evidence.record.moments if not isinstance(moment, Note))
    return Record((before, *moments)), evidence.log


class _Model:
    """Answers each message from its own replies, so that a fault in one turn shifts no other."""

    def __init__(self) -> None:
        self._replies: dict[tuple[str, str], list[Reply]] = {}
        self._gate, self._holding = asyncio.Event(), False
        self._cache = lab.PrefixCache(block_tokens=8, min_tokens=8)  # These requests are short.
        self._reasoned: set[str] = set()  # The ids of calls that came with reasoning.

    def steps(self, step: Json, rng: Random) -> list[Step]:
        """The lab's steps for one of an episode's."""
        if "wait" in step:
            return [lab.Do(lambda _: asyncio.sleep(step["wait"]))]
        if step == episodes.HOLD:
            return [lab.Do(lambda _: self._hold())]
        pause = self.steps({"wait": rng.randint(1, 6)}, rng)
        if step == episodes.RELEASE:
            return [*pause, lab.Do(lambda _: self._release())]
        plain = {key: value for key, value in step.items() if key != "replies"}
        parsed = parse_scenario({"steps": [plain], "model": step.get("replies", [])})
        if "send" not in step:
            return [*pause, *parsed.steps]
        assert not callable(parsed.model)
        replies = [reply for reply in parsed.model if isinstance(reply, Reply)]
        plan = {(step["session"], step["send"]): replies}
        return [*pause, lab.Do(lambda _: self._replies.update(plan)), *parsed.steps]

    def _hold(self) -> None:
        self._gate, self._holding = asyncio.Event(), True

    def _release(self) -> None:
        self._holding = False
        self._gate.set()

    def _lacks_its_reasoning(self, message: Message) -> bool:
        if not isinstance(message, AssistantMessage) or message.reasoning_content:
            return False
        return any(call.id in self._reasoned for call in message.tool_calls)

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        text = " ".join(message.content for message in request.messages)
        numbers = ", ".join(dict.fromkeys(re.findall(r"\b\d{4}\b", text))) or "none"
        if request.messages[0] == INSTRUCTION:
            reply = Reply(f"These numbers came up: {numbers}.", seconds=31)
        else:
            if self._holding:
                self._holding = False
                await self._gate.wait()
            ctx = current_turn.get()
            replies = self._replies[ctx.session_key, ctx.msg.content]
            reply = replies.pop(0) if replies[1:] else replies[0]
            said = "\n\n".join(m.content for m in request.messages if m.role == "user")
            if any(a == b and re.search(r"\d", a) for a, b in pairwise(said.split("\n\n"))):
                numbers += ". You sent one message twice"
            reply = replace(reply, text=reply.text.replace(RECALLED, numbers))
        self._reasoned |= {call.id for call in reply.tool_calls if reply.reasoning}
        if any(map(self._lacks_its_reasoning, request.messages)):  # As DeepSeek refuses it.
            reply = Reply(error=episodes.BAD_REQUEST, status=400)
        try:
            return await FakeProvider([reply], count=self._cache.usage).chat(request, on_delta)
        except ProviderError as error:
            # Hosted providers seldom say which message they object to.
            raise (
                error if reply.error == str(error) else ProviderError(episodes.BAD_REQUEST, 400)
            ) from None
