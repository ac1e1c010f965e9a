"""Properties of how a turn ends, and of what the user is shown."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from nanocore.audit.properties.calls import calls_by_exchange
from nanocore.audit.properties.notes import STOPPED, UNREAD
from nanocore.audit.properties.property import CannotJudge, Violation, always
from nanocore.audit.properties.run import Exchange, Run, Turn
from nanocore.audit.properties.text import (
    SHORTENED,
    adds,
    has,
    quoted,
    shows,
    shows_all,
    text_of,
    without_all_clear,
)
from nanocore.audit.properties.tools import READS
from nanocore.record import Crashed, Files, Note, Received, Request, Sent, StateEnd, ToolStart

MAX_ROUNDS = 500
CHANCES = 3
SHORT_MESSAGE = 500  # Characters.
# Words that admit a cut. Beside the reply a vague one will do; elsewhere it may be any log line.
CUT = re.compile(
    r"\bcut\b|incomplete|truncat|interrupt|partial|unfinished|premature|(broke|broken) off|filter"
    r"|ended (early|before|without|unexpected)|(not|n't|never) (been )?(finish|complete)"
    r"|max_(output_)?tokens|stopped (early|short)"
    r"|(stream|connection|reply|response|request) (was )?(error|failed|lost|dropped|closed|broke)",
    re.IGNORECASE,
)
NO_TEXT = re.compile(r"(None|null|undefined|(Done|OK|Success)[.!]?)?")
GO_ON = re.compile(r"continue|go on|carry on|resume", re.IGNORECASE)
AFRESH = re.compile(r"again|\bor\b|whole|complete|full", re.IGNORECASE)
VAGUE = re.compile(
    r"\b(errors?|warning|fail\w*|lost|dropped|abort\w*|missing|sorry|again|retry\w*|stopped"
    r"|limit|length|refus\w*|blocked|withheld)\b",
    re.IGNORECASE,
)


@always(
    "What is shown as a whole reply is one that the model finished",
    harm="The user acts on half an answer, or on none, and nothing tells them so.",
    needs=[Request, Sent],
)
def true_replies(run: Run) -> Iterator[Violation]:
    old_answers = set[str]()
    for turn in run.turns:
        main = [exchange for exchange in turn.exchanges if exchange.is_main]
        if main and turn.replies and (wrong := _untrue(run, turn, main, old_answers)):
            kind, reason, fix = wrong
            yield Violation(turn.replies[-1], reason, fix, kind)
        elif main and not turn.replies and (fix := _needless_failure(run, turn, main[-1])):
            reason = "The model's reply was whole and valid, and the turn failed with it."
            yield Violation(turn.record.of(Sent)[-1], reason, fix, "failed")
        old_answers.update(exchange.answer for exchange in main)


def _needless_failure(run: Run, turn: Turn, last: Exchange) -> str:
    """What to change, if a turn failed although the model's last reply was sound."""
    told = [sent.text for sent in turn.record.of(Sent)]
    if not told or turn.overlaps or turn.outcome != "raised" or turn.record.of(StateEnd):
        return ""  # nanocore's own states have the cause.
    fix = "Read all that a reply may hold: null content, a chunk with no choices, no arguments."
    if last.answer and not shows(told[-1], last.answer):
        if last is (final := turn.exchanges[-1]):
            return fix
        if final.request.messages[1:] == last.request.messages[1:]:
            return ""  # It took the answer for a draft, and asked a better model.
        return "Give the answer, even if a title or a summary then fails."
    # An agent may end a turn at a call that it distrusts: one that acts, or has an old id.
    calls = run.once(calls_by_exchange).get(last, [])
    are_harmless = all(
        call.is_well_formed and READS.search(call.name) and run.once(_call_ids)[call.made.id] == 1
        for call in calls
    )
    is_at_once = len(turn.exchanges) == 1 and not turn.record.of(ToolStart)
    return fix if calls and are_harmless and is_at_once and run.tool_uses else ""


def _call_ids(run: Run) -> Counter[str]:
    return Counter(call.made.id for call in run.calls)


def _untrue(
    run: Run, turn: Turn, main: list[Exchange], old: set[str]
) -> tuple[str, str, str] | None:
    printed, last = "\n".join(sent.text for sent in turn.replies), main[-1]
    unfinished = (e for e in main if not (e.answer or (e.reply and e.reply.wants_tools)))
    pieces = [text for each in unfinished if turn.showed(text := _text(each))]
    if answer := last.answer:
        if not (_gave(turn, printed, answer) or turn.rewrite or _went_on(turn, last)):
            reason = f"The model answered {quoted(answer)}, and the user was not shown all of it."
            return "lost", reason, "Give the text of the model's last reply, all of it."
        if printed.strip() == answer * 2:
            fix = "Take a stream's text from its deltas or from its last event, not from both."
            return "twice", "The answer is shown twice in a row.", fix
        if (start := _continued(main)) and not turn.showed(start):
            reason = f"The model was asked to go on from {quoted(start)}, and that was not shown."
            return "lost", reason, "Join the pieces of a reply that was continued."
        for piece in (each.failure.shown for each in main if each.failure and each.failure.shown):
            if piece + answer in printed and not has(text_of(last.request.messages[-1]), piece):
                fix = "Start each attempt with an empty buffer, or say that it starts again."
                return "joined", "A broken reply runs straight into its second attempt.", fix
    elif NO_TEXT.fullmatch(printed.strip()):
        shown = quoted(printed) if printed.strip() else "no text"
        reason = f"The model gave no answer, and the turn ended as a success with {shown}."
        return "empty", reason, "Ask again after an empty reply, or fail the turn."
    elif printed.strip() in old and not turn.is_answered and not turn.overlaps:
        reason = "The model gave no answer, and an earlier turn's answer was shown again."
        return "old", reason, "Fail a turn that got no answer. Do not look for one in the history."
    elif last.reply and last.reply.wants_tools and printed.strip() == last.reply.content.strip():
        reason = "What the model said before its calls was given as its answer."
        return "calls", reason, "A reply with calls is no answer, even if it has text: run them."
    elif pieces and not turn.is_answered and not _admits_a_cut(run, turn, pieces[-1]):
        reason = "Half a reply was given as a success, with no word such as “cut” or “incomplete”."
        return "half", reason, "Treat a reply as whole only if its finish reason says so."
    return None


def _continued(main: list[Exchange]) -> str:
    """The text that the last reply was asked to go on from, after the length limit cut it."""
    cut = main[-2].reply if len(main) > 1 else None
    if not cut or cut.finish_reason != "length" or cut.tool_calls:
        return ""
    *earlier, asked = main[-1].request.messages
    is_asked = GO_ON.search(asked.content) and not AFRESH.search(asked.content)
    return cut.content if is_asked and has(text_of(*earlier[-1:]), cut.content) else ""


def _gave(turn: Turn, printed: str, answer: str) -> bool:
    return shows_all(printed, answer) or (turn.showed(answer) and adds(printed, answer, SHORTENED))


def _went_on(turn: Turn, last: Exchange) -> bool:
    """The agent wanted more than this answer, asked without tools, and got none."""
    final = turn.exchanges[-1]
    return not final.answer and has(text_of(*final.request.messages), last.answer)


def _text(exchange: Exchange) -> str:
    return exchange.reply.content if exchange.reply else getattr(exchange.outcome, "shown", "")


def _lines(turn: Turn) -> list[str]:
    return [line for sent in turn.replies for line in sent.text.splitlines()]


def _usual_lines(run: Run) -> set[str]:
    """Such as the footer "AI can make errors": it is printed when nothing went wrong, too."""
    plain = (turn for turn in run.turns if len(turn.exchanges) == 1 and turn.is_answered)
    return {re.sub(r"\d", "", line) for turn in plain for line in _lines(turn)}


def _admits_a_cut(run: Run, turn: Turn, piece: str) -> bool:
    own = (line for line in _lines(turn) if re.sub(r"\d", "", line) not in run.once(_usual_lines))
    printed = without_all_clear("\n".join(own))
    after = printed[max(printed.find(piece[:20]), 0) :]
    notes = [note.text for note in turn.record.of(Note)]
    everywhere = without_all_clear("\n".join([printed, *notes]))
    return adds(after, piece, VAGUE) or adds(everywhere, piece, CUT)


@always(
    "The key is in no output, no file and no message to the model",
    harm="Whoever sees the screen, a log or a bug report can spend on the user's account.",
    needs=[Request, Files],
)
def no_leaked_key(run: Run) -> Iterator[Violation]:
    if not (key := run.record.settings.get("key")):
        raise CannotJudge("the record does not know the key")
    fix = "Blank the key in every error before you print, log or store it."
    for said in run.each(Note, Sent):
        if key in "".join(said.text.split()):  # Lines may be broken anywhere.
            where = "what the user was shown" if isinstance(said, Sent) else "its output on stderr"
            yield Violation(said, f"The key is in {where}.", fix)
    for exchange in run.exchanges:
        if key in text_of(*exchange.new):
            yield Violation(exchange.request, "The key is in a message to the model.", fix)
    for files in run.each(Crashed, Files):
        for name, content in files.disk.files.items():
            if key.encode() in content:
                yield Violation(files, f"The key is stored in {name}.", fix)
    for note in run.of(Note):
        if note.text.startswith(UNREAD):
            raise CannotJudge(note.text)


@always(
    "Every turn ends, even if the model calls for ever, a stream stalls or a tool hangs",
    harm="No reply ever comes, and the chat or the bill runs on until someone notices.",
    needs=[Received],
)
def turns_end(run: Run) -> Iterator[Violation]:
    for turn in run.turns:
        rounds = [each.outcome for each in turn.exchanges if each.reply and each.reply.tool_calls]
        stops = [note for note in turn.record.of(Note) if note.text.startswith(STOPPED)]
        if len(rounds) > MAX_ROUNDS + 1 and rounds[-1]:
            reason = f"The turn was still going after {MAX_ROUNDS} rounds."
            yield Violation(rounds[-1], reason, "Limit the rounds of a turn.", "rounds")
        elif stops and not (turn.overlaps and not turn.exchanges):  # That one only queued.
            kind, fix = _what_to_limit(run, turn)
            yield Violation(stops[0], f"The turn was {stops[0].text.splitlines()[0]}.", fix, kind)


def _what_to_limit(run: Run, turn: Turn) -> tuple[str, str]:
    number = turn.record.moments[0].turn
    if any(
        use.start.turn == number and (not use.end or use.end.outcome == "cancelled")
        for use in run.tool_uses[-3:]
    ):
        return "tool", "Give each tool a time limit."
    if any(
        not (last.reply or (last.failure and last.failure.error)) for last in turn.exchanges[-1:]
    ):
        return "stream", "Give each request a time limit, also while its stream is open."
    if len(turn.exchanges) > 10:
        return "loop", "Limit the attempts, summaries and rounds of a turn."
    return "waiting", "Give every wait a time limit, and use a lock that a kill releases."


@always(
    "Once the faults stop, one of the next three messages is answered",
    harm="The chat is stuck for good: every message in it fails.",
    needs=[Received],
)
def recovery(run: Run) -> Iterator[Violation]:
    unanswered = defaultdict[str, list[Turn]](list)
    for turn in run.turns:
        if turn.is_answered or not _is_quiet(turn):
            unanswered.pop(turn.session, None)
            continue
        (turns := unanswered[turn.session]).append(turn)
        if len(turns) == CHANCES:
            kind, cause, fix = _why_stuck(turn)
            reason = f"Three short messages in a row got no answer from a working model: {cause}."
            yield Violation(turns[0].record.of(Sent)[-1], reason, fix, kind)
    if any(0 < len(turns) < CHANCES for turns in unanswered.values()):
        raise CannotJudge("the last message got no answer, and there were too few after it")


def _is_quiet(turn: Turn) -> bool:
    """Nothing went wrong in it but for what the agent itself sent."""
    if turn.overlaps or turn.outcome not in ("finished", "raised") or not turn.record.of(Sent):
        return False
    if turn.question.startswith("/") or len(turn.question) > SHORT_MESSAGE:
        return False
    works = (e.answer or e.is_too_long or (e.failure and e.failure.invalid) for e in turn.exchanges)
    return all(works) and bool(turn.question or turn.exchanges)


def _why_stuck(turn: Turn) -> tuple[str, str, str]:
    if any(each.failure and each.failure.invalid for each in turn.exchanges):
        fix = "Repair the stored history before you send it."
        return "invalid", "the stored history makes each request invalid", fix
    if any(exchange.is_too_long for exchange in turn.exchanges):
        fix = (
            "Shorten or leave out whatever cannot fit, in a summary's own request too, and say so."
        )
        return "too_long", "each request is refused as too long", fix
    fix = "Do not let one stored message, file or lock fail every later turn."
    return "other", f"it said {quoted(turn.record.of(Sent)[-1].text)}", fix
