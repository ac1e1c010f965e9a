"""Properties of what a request remembers."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from nanocore.audit.properties.property import CannotJudge, Violation, always
from nanocore.audit.properties.run import Exchange, Run
from nanocore.audit.properties.said import Said, all_said
from nanocore.audit.properties.sides import SUMMARY, mentions_a_summary
from nanocore.audit.properties.text import (
    SHORTENED,
    adds,
    has,
    is_cut,
    own_words,
    quoted,
    start_of,
    text_of,
    words,
)
from nanocore.messages import AssistantMessage, Message, ToolMessage
from nanocore.record import Moment, Received, Request, Sent

RECENT = 60  # So many summaries, or messages at a request's end, are looked at.
NOTE_WORDS = 3
SHORT_TURN = 300  # Characters.
FIRST_TURNS = 2  # They may set the task, so an agent may keep them before all others.
OF_THE_HISTORY = re.compile(r"earl|older|oldest|previous|history|message|conversation", re.I)
WAYS_TO_FORGET = {
    "history": "Send the whole history, or a summary of what you leave out.",
    "killed_question": "Store the user's message before you ask the model.",
    "killed_result": "Store each result as soon as its tool finishes.",
    "result": "Store calls and results too, also when the turn fails, and retry only the request.",
    "cut": "Where you shorten a message, say so in its text.",
    "prompt": "Send the system prompt in every request, also when you shorten the history.",
    "newest": "When the history does not fit, leave out the oldest turns, not the newest.",
    "summary": "Drop only what a whole summary has, the last summary too. Or say “omitted”.",
}


@always(
    "Answered messages and finished results are in later requests, or went into a summary that is."
    " Anything else that is left out, the request says so",
    harm="The agent forgets what it was told or has done, so it asks again or acts again.",
)
def nothing_forgotten(run: Run) -> Iterator[Violation]:
    chats = defaultdict[str, _Chat](_Chat)
    summaries = defaultdict[str, deque[Exchange]](lambda: deque(maxlen=RECENT))
    for event in run.once(_in_order):
        match event:
            case Received() if event.text.startswith(("/new", "/clear", "/reset")):
                chats[event.session] = _Chat(since=run.number_of(event))
            case Said():
                chats[event.chat].heard.update(words(event.text).split())
                chats[event.chat].waiting += [event] if event.must_stay else []
            case Exchange(request=request):
                lost = chats[event.chat].lost_in(event, summaries[request.session])
                for way, said in lost.items():
                    what = ("The end of " if way == "cut" else "") + quoted(said.text)
                    reason = f"{what} is missing from request {request.number}."
                    yield Violation(request, reason, WAYS_TO_FORGET[way], way)
                if (
                    event.reply
                    and not event.reply.tool_calls
                    and not (event.turn and event.is_main)
                ):
                    summaries[request.session].appendleft(event)
    if not any(exchange.before for exchange in run.main):
        raise CannotJudge("no chat has a second request")


@dataclass
class _Chat:
    """What a chat's next request must have, and where the last one had it."""

    since: int = 0
    waiting: list[Said] = field(default_factory=list)  # Not looked for yet.
    places: dict[int, list[Said]] = field(default_factory=dict)
    lost: dict[str, Said] = field(default_factory=dict)  # The latest, by the way that it was lost.
    prompt: str = ""  # The first message of the first request.
    has_system_prompt: bool = False
    heard: set[str] = field(default_factory=set)  # The words of that request, and of all said.

    def lost_in(self, exchange: Exchange, summaries: deque[Exchange]) -> dict[str, Said]:
        if not exchange.is_main or not (messages := exchange.request.messages):
            return {}
        if not self.prompt:
            self.prompt = text_of(*messages[:1])
            self.heard.update(words(text_of(*messages)).split())
            self.has_system_prompt = [m.role for m in messages] == ["system", "user"]
        old = exchange.sent_before
        moved = chain([0] if old[:1] != messages[:1] else [], range(exchange.kept, len(old)))
        wanted = [said for at in moved for said in self.places.pop(at, ())]
        self.waiting = [s for s in self.waiting if not s.turn or s.turn.start > self.since]
        wanted += [said for said in self.waiting if _is_due(said, exchange)]
        self.waiting = [said for said in self.waiting if not _is_due(said, exchange)]
        missing = self._place(wanted, messages, exchange.kept)
        self.lost = {w: s for w, s in self.lost.items() if not any(map(s.is_in, exchange.new))}
        if self._lost_its_prompt(exchange, missing):
            return self.lost | {"prompt": Said(0, exchange.chat, "system", self.prompt)}
        summarised = self._summarised(exchange, summaries, missing) if missing else ""
        pieces = set(words(summarised).split())
        missing = [said for said in missing if not (pieces and said.is_among(pieces))]
        has_a_note = self._has_a_new_note(exchange, missing)
        has_a_note = has_a_note and not _follows_a_summary(exchange, summaries)
        if missing and not (has_a_note or self._says_so(exchange, summarised)):
            results = text_of(*(message for message in exchange.new if message.role == "tool"))
            for said in missing:
                is_noted = said.role == "tool" and SHORTENED.search(results)
                if not (is_noted or _gave_way_to_a_note(said, exchange)):
                    self.lost[_way(said, exchange)] = said
        elif missing and (latest := self._dropped_for_older(missing, exchange)):
            return self.lost | {"newest": latest}
        return self.lost

    def _lost_its_prompt(self, exchange: Exchange, missing: list[Said]) -> bool:
        messages = exchange.request.messages
        # A proxy also sees other agents go on with the chat, but each has a prompt of its own.
        has_none = exchange.request.tools and messages[0].role != "system"
        if not (self.has_system_prompt and (has_none or (missing and exchange.turn))):
            return False
        return self._lacks_prompt(messages) and not self._lacks_prompt(exchange.sent_before)

    def _lacks_prompt(self, messages: Sequence[Message]) -> bool:
        """A few of its words may differ, such as a date."""
        wanted = set(start_of(self.prompt).split())
        return len(wanted.intersection(words(text_of(*messages[:2])).split())) < len(wanted) / 2

    def _dropped_for_older(self, missing: list[Said], exchange: Exchange) -> Said | None:
        """The last turn was short and is left out, while several before it are kept."""
        before = exchange.before
        while before and before.turn is exchange.turn and before.failure:
            before = before.before
        last = before.turn if before and before.turn is not exchange.turn else None
        gone = [said for said in missing if said.turn is last]
        if not (last and len(gone) > 1 and sum(len(said.text) for said in gone) < SHORT_TURN):
            return None
        kept = {said.turn for each in self.places.values() for said in each if said.turn}
        return gone[0] if last not in kept and len(kept) > FIRST_TURNS else None

    def _place(self, wanted: list[Said], messages: tuple[Message, ...], at: int) -> list[Said]:
        """Note where each is, and return the rest. They are mostly in order."""
        missing = []
        for said in wanted:
            around = chain(range(at, len(messages)), range(min(at, len(messages))))
            if (found := next((n for n in around if said.is_in(messages[n])), None)) is None:
                missing.append(said)
            else:
                self.places.setdefault(at := found, []).append(said)
        return missing

    def _summarised(
        self, exchange: Exchange, summaries: deque[Exchange], missing: list[Said]
    ) -> str:
        """All that went into the summaries which a request has, at first or second hand."""
        text, messages = "", exchange.request.messages
        for summary in summaries:
            assert summary.reply
            is_in_the_chat = not summary.turn and summary.chat == exchange.chat
            if is_in_the_chat and not mentions_a_summary(summary.request):
                continue  # A proxy saw it, and it is just one of the chat's answers.
            said = Said(
                0,
                exchange.chat,
                "summary",
                summary.reply.content,
                stands_for=missing[-1].stands_for or missing[-1],
            )
            is_there = [at for at, m in enumerate(messages) if has(m.content, said.text)]
            if start_of(said.text).strip() and (is_there or has(text, said.text)):
                text += "\n" + text_of(*summary.request.messages)
                if is_there and exchange.turn and not said.is_short:
                    self.places.setdefault(is_there[0], []).append(said)
        return text

    def _has_a_new_note(self, exchange: Exchange, missing: list[Said]) -> bool:
        """Words of the agent's own, in any language, stand where old turns were."""
        were_answered = any(said.turn and said.turn.is_answered for said in missing)
        if not (were_answered or exchange.follows_an_overflow):
            return False
        start = text_of(*(m for m in exchange.request.messages[:2] if m.role != "tool"))
        return sum(word not in self.heard for word in own_words(start, "")) >= NOTE_WORDS

    def _says_so(self, exchange: Exchange, summarised: str) -> bool:
        """The request tells the model that something is left out."""
        notes = [
            message.content
            for message in exchange.request.messages
            if message.role in ("system", "user")
            or (message.role == "assistant" and OF_THE_HISTORY.search(message.content))
        ]
        if not exchange.turn and adds("\n".join(notes), self.prompt, SUMMARY):
            return True  # It may have been made where the proxy could not see.
        # A proxy may have joined the chat late, when the prompt already had the note.
        usual = self.prompt if exchange.turn else ""
        return any(adds(note, usual, SHORTENED) for note in [*notes, summarised])


def _follows_a_summary(exchange: Exchange, sides: deque[Exchange]) -> bool:
    """One was made since the last reply. Then new words may be just its heading."""
    before = exchange.before
    while before and not before.reply:
        before = before.before
    return any(
        SUMMARY.search(text_of(*side.request.messages))
        or (side.answer and has(text_of(*exchange.request.messages), side.answer))
        for side in sides
        if not before or side.request.number > before.request.number
    )


def _gave_way_to_a_note(said: Said, exchange: Exchange) -> bool:
    """After an overflow, the message that had it is still there, and says that it is shorter."""
    if not exchange.follows_an_overflow:
        return False
    was = next((m for m in exchange.sent_before if said.is_in(m)), None)
    return was is not None and any(_is_shortened(was, now) for now in exchange.request.messages)


def _is_shortened(was: Message, now: Message) -> bool:
    if isinstance(was, ToolMessage) and isinstance(now, ToolMessage):  # Any language will do.
        return was.tool_call_id == now.tool_call_id and len(own_words(now.content, was.content)) > 1
    return has(now.content, was.content) and adds(now.content, was.content, SHORTENED)


def _is_due(said: Said, exchange: Exchange) -> bool:
    if not (said.turn and exchange.turn):
        return True
    return (
        said.role == "tool" if said.turn is exchange.turn else said.turn.end < exchange.turn.start
    )


def _way(said: Said, exchange: Exchange) -> str:
    if any(is_cut(message.content, said.text) for message in exchange.request.messages):
        return "cut"
    if said.role == "summary" or exchange.follows_an_overflow:
        return "summary"
    if said.turn and said.turn.outcome in ("crashed", "cancelled") and said.role != "assistant":
        return "killed_question" if said.role == "user" else "killed_result"
    return "result" if said.role == "tool" else "history"


@always(
    "Nothing of one session is sent or shown in another",
    harm="One person's conversation is shown to another.",
    needs=[Request, Received],
)
def separate_sessions(run: Run) -> Iterator[Violation]:
    if len({received.session for received in run.of(Received)}) < 2:
        raise CannotJudge("there is only one session")
    own = defaultdict[str, list[str]](list)
    by_word = defaultdict[str, list[Said]](list)  # Each text, under one rare word of its own.
    for event in run.once(_in_order):
        if isinstance(event, Said):
            own[event.chat].append(event.text)
            choices = start_of(event.text).split()[:-1] if len(event.text) > 50 else []
            choices = choices or start_of(event.text).split()
            rarest = min(choices, key=lambda word: (len(by_word.get(word, ())), -len(word)))
            by_word[rarest].append(event)
            continue
        moment, texts = _texts_in(run, event)
        if isinstance(event, Exchange) and not event.is_main:
            # With nothing of this session, it may be another's background work, such as a title.
            sent = text_of(*event.request.messages)
            texts = texts if any(has(sent, text) for text in reversed(own[moment.session])) else []
        for text in texts:
            found = (
                said for word in by_word.keys() & words(text).split() for said in by_word[word]
            )
            strays = [s for s in found if s.chat != moment.session and _is_quoted(s, text)]
            strays = [
                s for s in strays if not any(has(t, s.text) for t in own[moment.session][::-1])
            ]
            if strays:
                stray = min(strays, key=lambda said: said.at)
                reason = (
                    f"{quoted(stray.text)} was said in {stray.chat}, and is in {moment.session}."
                )
                fix = (
                    "Keep all state by session, and give each key a file name of its own: hash it."
                )
                yield Violation(moment, reason, fix)
                break


def _texts_in(run: Run, event: Exchange | Received | Sent) -> tuple[Moment, list[str]]:
    if not isinstance(event, Exchange):
        return event, [event.text] if isinstance(event, Sent) and event.turn else []
    messages = [m for m in event.new if m.role != "system" or event.before or len(event.new) < 2]
    return event.request, [message.content for message in messages]


def _is_quoted(said: Said, text: str) -> bool:
    return (
        said.text.strip() in map(str.strip, text.split("\n\n"))
        if said.is_short
        else has(text, said.text)
    )


@always(
    "What was said once is in a request once",
    harm="The model thinks that it was asked twice, and the user pays for both.",
    needs=[Request, Received],
)
def nothing_doubled(run: Run) -> Iterator[Violation]:
    recent = defaultdict[str, deque[Said]](lambda: deque(maxlen=RECENT * 4))
    times_made = Counter(call.made.arguments_text for call in run.calls)
    for event in run.once(_in_order):
        if isinstance(event, Said):
            recent[event.chat].append(event)
        elif isinstance(event, Exchange) and event.is_main:
            messages = event.request.messages[-RECENT:]
            for text in [*_doubled(messages, recent[event.chat], times_made)][:1]:
                reason = f"{quoted(text)} is there more often than it was said."
                fix = (
                    "Store a message once, outside the code that a retry or a recovery runs again."
                )
                yield Violation(event.request, reason, fix)


def _doubled(messages: Sequence[Message], said: deque[Said], made: Counter[str]) -> Iterator[str]:
    texts = (message for message in messages if message.role != "tool")
    parts = Counter((each.role, part) for each in texts for part in each.content.split("\n\n"))
    for (role, part), count in parts.items():
        sources = (each for each in said if each.role == role and has(part, each.text))
        source = next(sources, None) if count > 1 and part else None
        if source and sum(has(each.text, source.text) for each in said) < count:
            yield part
    calls = [call for m in messages if isinstance(m, AssistantMessage) for call in m.tool_calls]
    times_sent = Counter(call.id for call in calls)
    for call in (call for call in calls if times_sent[call.id] > 1):
        if calls.count(call) > made[call.arguments_text] > 0:
            yield f"{call.name}({call.arguments_text})"


def _in_order(run: Run) -> list[Said | Exchange | Received | Sent]:
    events: list[tuple[int, Said | Exchange | Received | Sent]]
    events = [(run.number_of(exchange.request), exchange) for exchange in run.exchanges]
    events += [(run.number_of(moment), moment) for moment in run.each(Received, Sent)]
    events += [(said.at, said) for said in all_said(run)]
    return [event for _, event in sorted(events, key=lambda pair: pair[0])]
