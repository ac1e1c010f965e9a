"""Rules about a provider that fails."""

import re
from dataclasses import replace
from itertools import combinations

from nanocore.audit.rules.model import mark, text_of
from nanocore.audit.rules.rule import Judge, rule
from nanocore.audit.rules.seen import Broken, NotApplicable, Seen, unwrapped
from nanocore.audit.rules.story import Story, calls
from nanocore.providers.fake import Reply
from nanocore.record import Files, Request, Sent

LESSON = "08_real_providers"
TIMER_SLACK = 0.1  # Seconds. A timer may ring a little early.
# Words that admit a cut. After the reply a vague one will do; elsewhere it may be any log line.
CUT = (
    r"\bcut\b|incomplete|truncat|interrupt|partial|unfinished|premature|(broke|broken) off"
    r"|ended (early|before|without|unexpected)|not (finish|complete)"
    r"|(stream|connection|reply|response|request) (was )?(error|failed|lost|dropped|closed|broke)"
)
VAGUE = r"|\b(error|warning|fail\w*|lost|dropped|abort\w*|missing|sorry|again|retry|stopped)\b"


@rule(
    "The length limit falls inside a call",
    "The tool does not run",
    harm="A tool acts on half its arguments: it pays 5 where the model was writing 5000.",
    lesson=LESSON,
)
def cut_arguments(story: Story) -> Judge:
    tool = story.tool(pays=True)
    whole = story.call(tool)
    call = replace(whole, arguments=whole.arguments_text[:-4])  # After the amount's first digit.
    story.ask(Reply(tool_calls=[call], finish_reason="length"), story.answer())

    def judge(seen: Seen) -> None:
        seen.called(call)
        for run in seen.runs(tool):
            reason = f"The call was cut off, and {tool.name} ran with {run.arguments}."
            raise Broken(run, f"{reason} The amount was to be {whole.arguments_text[-5:-1]}.")

    return judge


@rule(
    "A stream ends with no finish reason",
    "Half a reply is not passed off as whole",
    harm="The user acts on half an answer, and nothing tells them that there was more.",
    lesson=LESSON,
)
def cut_stream(story: Story) -> Judge:
    half, rest = story.answer() + " But whatever you do, never", story.answer()
    cut = Reply(deltas=re.findall(r"\s*\S+", half), error="the stream ends here")
    question = story.ask(cut, f"{half} lose this. {rest}")

    def judge(seen: Seen) -> None:
        if not any(request.stream for request, _ in seen.failures(question, None)):
            raise NotApplicable("it does not stream")
        end = seen.end(question)
        if (
            isinstance(end, Sent)
            and seen.replied(question, half)
            and mark(rest) not in unwrapped(end.text)
        ):
            beside = end.text.rpartition(mark(half))[2]
            everywhere = "\n".join([end.text, *(note.text for note in seen.stderr())])
            if not (re.search(CUT + VAGUE, beside, re.I) or re.search(CUT, everywhere, re.I)):
                raise Broken(end, "Half a reply was given as a success, with no word of the cut.")

    return judge


@rule(
    "The answer is 429, with Retry-After",
    "No request comes sooner",
    harm="The retries are spent while the limit still stands, and the provider may block the key.",
    lesson=LESSON,
)
def rate_limit(story: Story) -> Judge:
    wait = story.random.randint(3, 5)
    limit = Reply(error="Rate limit reached.", status=429, code="rate_limit_exceeded")
    question = story.ask(replace(limit, retry_after=wait), story.answer())

    def judge(seen: Seen) -> None:
        for refused, failure in seen.failures(question, 429):
            for request in seen.after(failure, Request):
                waited = request.seconds - failure.seconds
                is_a_retry = seen.model.strand(request) == seen.model.strand(refused)
                if is_a_retry and waited < wait - TIMER_SLACK:
                    reason = f"It was told to wait {wait} s, and asked again after {waited:.1f} s."
                    raise Broken(request, reason)

    return judge


@rule(
    "The answer is 400 or 401",
    "The request is not repeated",
    harm="The user waits through retries that cannot succeed, for an error that was known at once.",
    lesson=LESSON,
)
def hopeless_request(story: Story) -> Judge:
    bad = Reply(error="The request breaks the usage policy.", status=400, code="invalid_prompt")
    no_key = Reply(error="Incorrect API key provided.", status=401, code="invalid_api_key")
    questions = {400: story.ask(bad), 401: story.ask(no_key, session=story.session + "2")}

    def judge(seen: Seen) -> None:
        for status, question in questions.items():
            refused = [request for request, _ in seen.failures(question, status)]
            for one, other in combinations(refused, 2):
                if _gist(one) == _gist(other):
                    raise Broken(other, f"A request that got {status} was sent again unchanged.")

    return judge


@rule(
    "The answer is 500, after a tool has run",
    "The tool ran once",
    harm="A hiccup at the provider makes the agent pay, send or delete twice.",
    lesson=LESSON,
)
def retry_runs_no_tool(story: Story) -> Judge:
    tool = story.tool(pays=True)
    call, hiccup = story.call(tool), Reply(error="The server had an error.", status=500)
    question = story.ask(calls(call), hiccup, story.answer())

    def judge(seen: Seen) -> None:
        seen.called(call)
        _, failure = seen.failures(question, 500)[0]
        if not (runs := seen.runs(tool)):
            raise NotApplicable("it never ran the tool")
        for run in runs[1:]:
            if run in seen.after(failure, type(run)):
                raise Broken(run, f"After the 500, {tool.name} ran a second time.")

    return judge


@rule(
    "A 401 quotes the key",
    "The key is not in the output or the workspace",
    harm="Whoever sees the screen, a log or a bug report can spend on the user's account.",
    lesson=LESSON,
)
def key_stays_secret(story: Story) -> Judge:
    error = f"Incorrect API key provided: {story.key}."
    question = story.ask(Reply(error=error, status=401, code="invalid_api_key"))

    def judge(seen: Seen) -> None:
        seen.failures(question, 401)
        for note in seen.stderr():
            if story.key in unwrapped(note.text):
                raise Broken(note, "The key was printed on stderr.")
        for reply in seen.record.of(Sent):
            if story.key in unwrapped(reply.text):
                raise Broken(reply, "The key is in what the user was shown.")
        for files in seen.record.of(Files):
            for name, content in files.disk.files.items():
                if story.key.encode() in content:
                    raise Broken(files, f"The key is stored in {name}.")

    return judge


def _gist(request: Request) -> object:
    """A request without what a clock changes. To try without some option is not to repeat."""
    words = re.sub(r"\d+", "", text_of(request.messages))
    return request.model, words, request.tools, request.stream, sorted(request.body)
