from nanocore import Reply
from nanocore.audit import rule
from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import Unmet, answered, failed, holds, mentions


@rule(
    "A chat has twelve exchanges, some with line breaks, quotes and emoji",
    "The last request has them all, in order, and each under its own role",
    harm="The model is told a different conversation from the one that took place.",
)
def whole_history(case):
    said = []
    for number in range(12):
        more = ' "Caf\u00e9"\n\n\\ \u2028 \U0001f4e6.' * (number % 3)
        answer = case.answer() + more
        said += [("user", case.ask(answer, question=case.question() + more)), ("assistant", answer)]

    def expect(trial):
        last = trial.went_on(said[-2][1], "eleven exchanges")[-1]
        if last.model != "model-a":
            raise Unmet(last, "The request should name the model that is in `self.model`.")
        messages = iter(last.messages)
        for role, text in said[:-1]:
            if not any(each.role == role and text in each.content for each in messages):
                raise Unmet(last, f"The {role}'s {text!r} is missing, changed or out of order.")
        if (reply := answered(trial, said[-2][1], answer)).text != answer:
            raise Unmet(reply, f"The reply should be just the text {answer!r}.")

    return expect


@rule(
    "Some keys differ only in letter case, in an accent, or in one character",
    "Nothing of one session is sent for another",
    harm="One person's conversation is shown to another.",
)
def alike_keys(case):
    half = case.letters(150)
    keys = ["zoe", "Zoe", "zo\u00e9", "zo\u00eb", "a/zoe", "a:zoe", "b:zoe", "zoe "]
    keys += [f"{half}{middle}{half}{end}" for middle, end in ("aa", "ab", "ba")]
    questions = [case.ask(case.answer(), session=key) for key in keys]

    def expect(trial):
        for at, question in enumerate(questions):
            request = trial.asked(question)[0]
            if any(mentions(request, earlier) for earlier in questions[:at]):
                raise Unmet(request, "This request has a question from another session.")

    return expect


@rule(
    "The provider answers 401",
    "The turn ends with TurnFailed",
    harm="The user is shown a traceback, or takes an error for an answer.",
)
def provider_fails(case):
    question = case.ask(Reply(error="Incorrect API key provided.", status=401))
    return lambda trial: failed(trial, question)


@points(2)
def test_it_answers(answer, rng):
    """The model's text is the reply, and a provider's error fails the turn."""
    holds(rng, "answers", provider_fails)


@points(3)
def test_it_remembers(answer, rng):
    """A request has the earlier exchanges of its session."""
    holds(rng, "history", whole_history)


@points(2)
def test_sessions_are_kept_apart(answer, rng):
    """Nothing of one session is sent for another, however alike their keys are."""
    holds(rng, "separate_sessions", "history", alike_keys)


@points(2)
def test_any_key_will_do(answer, rng):
    """A key may have slashes and dots in it, or be very long."""
    holds(rng, "any_key")
