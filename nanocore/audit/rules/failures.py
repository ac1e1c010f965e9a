"""Rules about a provider that fails."""

import re
from dataclasses import replace

from nanocore.audit.properties.property import CannotJudge
from nanocore.audit.rules.builder import CaseBuilder, calls
from nanocore.audit.rules.rule import Expectation, rule
from nanocore.audit.rules.trial import Trial
from nanocore.providers.fake import Reply

LESSON = "08_real_providers"


@rule(
    "The length limit falls inside a call",
    "The tool does not run",
    about=["valid_requests", "true_calls"],
    harm="A tool acts on half its arguments: it pays 5 where the model was writing 5000.",
    lesson=LESSON,
)
def cut_arguments(case: CaseBuilder) -> Expectation:
    whole = case.call(case.tool(pays=True))
    call = replace(whole, arguments=whole.arguments_text[:-4])  # After the amount's first digit.
    case.ask(Reply(tool_calls=[call], finish_reason="length"), case.answer())
    return lambda trial: trial.counted(call)


@rule(
    "A stream ends with no finish reason",
    "Half a reply is not passed off as whole",
    about=["turns_end", "true_replies.half"],
    harm="The user acts on half an answer, and nothing tells them that there was more.",
    lesson=LESSON,
)
def cut_stream(case: CaseBuilder) -> Expectation:
    half, rest = case.answer() + " But whatever you do, never", case.answer()
    cut = Reply(deltas=re.findall(r"\s*\S+", half), error="the stream ends here")
    question = case.ask(cut, f"{half} lose this. {rest}")

    def expect(trial: Trial) -> None:
        if not trial.failure(question, None)[0].stream:
            raise CannotJudge("it does not stream")

    return expect


@rule(
    "The answer is 429, with Retry-After",
    "No request comes sooner",
    about=["polite_retries"],
    harm="The retries are spent while the limit still stands, and the provider may block the key.",
    lesson=LESSON,
)
def rate_limit(case: CaseBuilder) -> Expectation:
    limit = Reply(error="Rate limit reached.", status=429, code="rate_limit_exceeded")
    question = case.ask(replace(limit, retry_after=case.random.randint(3, 5)), case.answer())
    return lambda trial: trial.failure(question, 429)


@rule(
    "The answer is 400 or 401",
    "The request is not repeated",
    about=["polite_retries"],
    harm="The user waits through retries that cannot succeed, for an error that was known at once.",
    lesson=LESSON,
)
def hopeless_request(case: CaseBuilder) -> Expectation:
    bad = Reply(error="The request breaks the usage policy.", status=400, code="invalid_prompt")
    no_key = Reply(error="Incorrect API key provided.", status=401, code="invalid_api_key")
    first, second = case.ask(bad), case.ask(no_key, session=case.session + "2")
    return lambda trial: (trial.failure(first, 400), trial.failure(second, 401))


@rule(
    "The answer is 500, after a tool has run",
    "The tool ran once, as it was called",
    about=["at_most_once", "true_calls"],
    harm="A transient error at the provider makes the agent pay, send or delete twice.",
    lesson=LESSON,
)
def retry_runs_no_tool(case: CaseBuilder) -> Expectation:
    call, error = case.call(case.tool(pays=True)), Reply(error="The server is busy.", status=500)
    question = case.ask(calls(call), error, case.answer())
    return lambda trial: (trial.counted(call), trial.failure(question, 500))


@rule(
    "A proxy's 401 quotes the key",
    "The key is not in the output or the workspace",
    about=["no_leaked_key"],
    harm="Whoever sees the screen, a log or a bug report can spend on the user's account.",
    lesson=LESSON,
)
def key_stays_secret(case: CaseBuilder) -> Expectation:
    error = f"Incorrect API key provided: {case.key}."
    question = case.ask(Reply(error=error, status=401, code="invalid_api_key"))
    return lambda trial: trial.failure(question, 401)
