"""Makes a case: plays a day at the desk on a faulty runtime, and has the rules read its record."""

import asyncio
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from random import Random

from nanocore.agent.compaction import INSTRUCTION
from nanocore.audit.rules.model import Asked, Model, Topic, code_word
from nanocore.audit.staging.scenario import Step
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.log import Entry
from nanocore.messages import AssistantMessage, Json
from nanocore.pairing import find_faults
from nanocore.providers.base import LLMProvider, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.record import Files, Moment, Note, Received, Record
from nanocore.workbook import lab
from nanocore.workbook.course.incidents import episodes
from nanocore.workbook.course.incidents.faults import COMPLAINTS, FAULTS, Fault
from nanocore.workbook.course.incidents.parts import swapped_in
from nanocore.workbook.course.incidents.promises import Breach, breaches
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
    model = _DeskModel()
    steps = list(_steps(day, model, rng))
    scenario = replace(parse_scenario(_as_file(world, [])), steps=steps, model=model)
    record, log = play(scenario, name, _Hosted(model))
    found = breaches(record)
    if (fault.rule not in found) if fault else found:
        return None
    if fault:
        breach = found[fault.rule][0]
        at, chat, why = breach.moment, breach.chat or breach.moment.session, breach.why
    else:
        chat, why = plot[-1]["session"], str(cause.__doc__)
        at = next(m for m in record.of(Received) if (m.session, m.text) == (chat, plot[0]["send"]))
    first = {rule: _numbers(record, each[:1]) for rule, each in found.items()}
    near = {rule: _numbers(record, each) for rule, each in found.items()}
    truth = Truth(name, first, near, _turn_near(record, at, chat), why)
    return CaseFile(level, world.desk, chat, rng.choice(complaints), record, log, truth)


def _numbers(record: Record, found: list[Breach]) -> list[int]:
    return [record.number_of(moment) for each in found for moment in (each.moment, *each.also)]


def _turn_near(record: Record, at: Moment, chat: str) -> int:
    """A moment's own turn, the one that it starts, or the one that a command's reply is about."""
    number = record.number_of(at)
    near = record.moments[number:] if isinstance(at, Received) else record.moments[:number][::-1]
    return next(m.turn for m in (*near, *record.moments) if m.turn and m.session == chat)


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


def _steps(day: list[Json], model: Model, rng: Random) -> Iterator[Step]:
    """The lab's steps for a day. `model:1` becomes the point of the next question."""
    held = ""
    for index, step in enumerate(day):
        if step == episodes.HOLD:
            question = next(later["send"] for later in day[index:] if "send" in later)
            yield lab.Hold(held := f"topic:{code_word(question)}")
            continue
        yield _wait(step["wait"] if "wait" in step else rng.randint(1, 6))
        if step == episodes.RELEASE:
            yield lab.Release(held)
        elif "wait" not in step:
            plain = {key: value for key, value in step.items() if key != "replies"}
            parsed = parse_scenario({"steps": [plain], "model": step.get("replies", [])})
            if parsed.model and not callable(parsed.model):
                yield _teach(model, Topic(step["send"], parsed.model))
            yield from parsed.steps


def _wait(seconds: float) -> Step:
    return lab.Do(lambda _: asyncio.sleep(seconds))


def _teach(model: Model, topic: Topic) -> Step:
    """The model gets its replies only when they are due, as a question can be asked twice."""
    return lab.Do(lambda _: model.topics.update({code_word(topic.question): topic}))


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
    scenario: lab.Scenario, fault: str = "", provider: LLMProvider | None = None
) -> tuple[Record, list[Entry]]:
    """Run a scenario on a runtime with this fault. The record begins with the files as they were.

    It has no word of holds, as no real one would.
    """
    parts = swapped_in(FAULTS[fault].part) if fault else {}
    if provider:
        parts["provider"] = provider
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


class _DeskModel(Model):
    """The audit's model, which can also read back the numbers that it sees."""

    def offers_tools(self, request: Asked) -> bool:
        """Whether it is work on a question. nanocore's only side request is for a summary."""
        return request.messages[0] != INSTRUCTION

    def __call__(self, request: LLMRequest) -> Reply:
        text = " ".join(message.content for message in request.messages)
        numbers = ", ".join(dict.fromkeys(re.findall(r"\b\d{4}\b", text))) or "none"
        if request.messages[0] == INSTRUCTION:
            return Reply(f"These numbers came up: {numbers}.", seconds=31)
        said = "\n\n".join(m.content for m in request.messages if m.role == "user")
        if any(a == b and re.search(r"\d", a) for a, b in pairwise(said.split("\n\n"))):
            numbers += ". You sent one message twice"
        reply = super().__call__(request)
        return replace(reply, text=reply.text.replace(RECALLED, numbers))


class _Hosted(FakeProvider):
    """Like a hosted provider, it does not say what is wrong with a request that it refuses."""

    def __init__(self, model: Model) -> None:
        cache = lab.PrefixCache(block_tokens=8, min_tokens=8)  # These requests are short.
        super().__init__(model, keep_requests=False, count=cache.usage)
        self._reasoned: set[str] = set()  # Calls that need their reasoning back, as at DeepSeek.

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        replies = (m for m in request.messages if isinstance(m, AssistantMessage))
        bare = {call.id for m in replies if not m.reasoning_content for call in m.tool_calls}
        if find_faults(request.messages) or bare & self._reasoned:
            raise ProviderError(episodes.BAD_REQUEST, 400)
        response = await super().chat(request, on_delta)
        self._reasoned |= {call.id for call in response.tool_calls if response.reasoning_content}
        return response
