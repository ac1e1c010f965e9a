"""A question about one run of a student's own agent, for the instructor to ask them."""

from random import Random

from nanocore.record import Received, Record, Request, Sent, ToolStart
from nanocore.record.views.timeline import around, timeline
from nanocore.record.views.view import clip
from nanocore.workbook.course.kit import drawing, require, situation
from nanocore.workbook.course.track.judging import holds
from nanocore.workbook.course.track.rules import RULES
from nanocore.workbook.course.track.stages import STAGES

WIDTH = 100
MAX_MOMENTS = 30  # That are drawn.


def ask(rng: Random, stage: int, pick: int) -> None:
    """Run one situation of a stage, as a check that always fails.

    A failure is all that leaves a confined run. Its message is the answer: what the agent did,
    or which rule it broke.
    """
    names = STAGES[min(stage, len(STAGES)) - 1].split()
    rule = RULES[names[pick % len(names)]]
    record = holds(rng, rule.id)
    situation(f"{rule.situation}. Messages from the user: {len(record.of(Received))}.")
    if len(record.moments) > MAX_MOMENTS:
        drawing(around(record, len(record.moments), "the end", before=MAX_MOMENTS).text(WIDTH))
    else:
        drawing(timeline(record, numbers=True).text(WIDTH))
    told = [f"Turn {number}: {what_happened(turn)}" for number, turn in record.turns.items()]
    require(False, "\n".join([f"{rule.holds_if}. In their run:", *told[-3:]]))


def what_happened(turn: Record) -> str:
    requests, tools = turn.of(Request), [start.name for start in turn.of(ToolStart)]
    parts = [f"requests to the model: {len(requests)}."]
    if requests:
        roles = [message.role for message in requests[-1].messages]
        ending = "ends with" if roles[8:] else "has"
        parts.append(f"The last {ending}: {', '.join(roles[-8:])}.")
    parts.append(f"Tools run: {clip(', '.join(tools), 80) or 'none'}.")
    for sent in turn.of(Sent)[-1:]:
        parts.append(f"The user gets {'the error ' if sent.failed else ''}“{clip(sent.text, 80)}”.")
    return " ".join(parts)
