"""Takes an agent through the rules, and applies every property to every run."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random

from nanocore.audit.drivers.command import AuditError
from nanocore.audit.formats.shapes import choice
from nanocore.audit.properties import PROPERTIES, judge
from nanocore.audit.properties.calls import schemas
from nanocore.audit.properties.notes import NOT_SERVED, STDERR, STOPPED, UNREAD
from nanocore.audit.properties.property import Finding, Property, Verdict
from nanocore.audit.properties.run import Run
from nanocore.audit.rules import RULES
from nanocore.audit.rules.builder import CaseBuilder, calls
from nanocore.audit.rules.case import Case, Target
from nanocore.audit.rules.model import Model, Purpose
from nanocore.audit.rules.rule import Rule, RuleCase
from nanocore.audit.rules.trial import NO_HISTORY
from nanocore.record import Failure, Note, Record, Request, Sent

# These take longest, so they start first.
SLOWEST = ("endless_calls", "overflow", "rate_limit", "stable_prefix", "two_at_once")


@dataclass(frozen=True)
class RuleResult:
    rule: Rule
    verdict: Verdict
    record: Record = field(default_factory=Record)
    findings: Sequence[Finding] = ()  # If the rule is broken, its own comes first.


@dataclass(frozen=True)
class KnownAgent:
    """An agent, with what a first plain conversation has shown of it."""

    target: Target
    history: RuleResult
    properties: Sequence[Property]  # Those that can be asked of it.
    offers_tools: bool
    side_purposes: set[Purpose]

    def run(self, case: Case) -> Record:
        case.model.agent_offers_tools = self.offers_tools
        case.model.side_purposes = self.side_purposes
        return self.target.run(case)


def audit(
    target: Target,
    rules: Iterable[Rule] = RULES.values(),
    seed: int = 0,
    jobs: int = 1,
    properties: Iterable[Property] = PROPERTIES.values(),
    on_result: Callable[[RuleResult], object] = lambda _: None,
) -> list[RuleResult]:
    """Raises AuditError, before any verdict, if the agent cannot be audited."""
    known, rules = get_to_know(target, seed, properties), list(rules)

    def attempt(rule: Rule) -> RuleResult:
        on_result(result := _try_rule(known, rule, seed))
        return result

    if jobs == 1:
        return [*map(attempt, rules)]
    with ThreadPoolExecutor(jobs) as threads:
        in_order = sorted(rules, key=lambda rule: rule.id not in SLOWEST)
        results = dict(zip([r.id for r in in_order], threads.map(attempt, in_order), strict=True))
    return [results[rule.id] for rule in rules]


def get_to_know(target: Target, seed: int, properties: Iterable[Property]) -> KnownAgent:
    """Run `history`, in which nothing goes wrong, and so learn how the agent goes about it."""
    case = RULES["history"].case(seed, getattr(target, "key", ""))
    record = target.run(case)
    _expect_a_working_agent(record)
    if names := case.model.own.names:
        _try_own_tools(target, names, case.key, record)
    unfair = set() if _is_given(target, "session") else {"separate_sessions"}
    has_no_place = not any(_is_given(target, name) for name in ("session", "workspace", "config"))
    if is_stateless := has_no_place and case.judge(record).verdict == "broken":
        unfair.add("nothing_forgotten")
    properties = [each for each in properties if each.id not in unfair]
    result = _result(case, record, properties)
    if is_stateless:
        verdict = Verdict("not_applicable", NO_HISTORY + ", and the command gives it no {session}")
        result = RuleResult(case.rule, verdict, record, judge(record, properties))
    sides = _side_purposes(record.of(Request), case.model)
    return KnownAgent(target, result, properties, case.model.agent_offers_tools, sides)


def _try_own_tools(target: Target, names: Sequence[str], key: str, history: Record) -> None:
    """Call each once. Only then does a case with no report show that no tool ran."""
    offered = {name for request in history.of(Request) for name in schemas(request.tools)}
    if missing := [name for name in names if name not in offered]:
        others = ", ".join(sorted(offered)) or "none"
        raise AuditError(f"The agent offers no tool {missing[0]}. It offers: {others}.")
    builder = CaseBuilder(Random(0))
    builder.key = key
    for number, name in enumerate(names):
        call = builder.call(builder.tool(name))
        builder.ask(calls(call), builder.answer(), session=f"{builder.session}-{number}")
    target.run(Case.of(builder, "own_tools"))


def _is_given(target: Target, placeholder: str) -> bool:
    return not hasattr(target, "has") or target.has(placeholder)


def _try_rule(known: KnownAgent, rule: Rule, seed: int) -> RuleResult:
    if rule is known.history.rule:
        return known.history
    if rule.needs_history and (history := known.history.verdict).verdict != "holds":
        is_unknown = history.verdict != "broken" and NO_HISTORY not in history.reason
        reason = history.reason if is_unknown else f"{NO_HISTORY}, or not all of it"
        return RuleResult(rule, Verdict("not_applicable", reason))
    if rule.id == "separate_sessions" and not _is_given(known.target, "session"):
        return RuleResult(rule, Verdict("not_applicable", "the command gives it no {session}"))
    case = rule.case(seed, getattr(known.target, "key", ""))
    return _result(case, known.run(case), known.properties)


def _result(case: RuleCase, record: Record, properties: Iterable[Property]) -> RuleResult:
    run = Run(record)
    verdict, own = case.assess(run)
    others = [finding for finding in judge(run, properties) if finding != own]
    uncounted = set(case.model.own.names) - case.model.own.reporting
    if verdict.verdict == "holds" and any(call.name in uncounted for call in run.calls):
        verdict = Verdict("holds", "the tool's runs were not counted")
    for note in run.of(Note):
        if note.turn and note.text.startswith(UNREAD) and not own:
            verdict = Verdict("not_applicable", note.text.partition("\n")[0])
    return RuleResult(case.rule, verdict, record, [own, *others] if own else others)


def _side_purposes(requests: list[Request], model: Model) -> set[Purpose]:
    """Where no tools tell the real work from a side request, the history that it carries does."""
    real = {model.purpose(r) for r in requests if any(m.role == "assistant" for m in r.messages)}
    by_turn = ({model.purpose(r) for r in requests if r.turn == turn} for turn in (1, 2))
    return {purpose for purposes in by_turn if purposes & real for purpose in purposes - real}


def _wants_an_answer_tool(record: Record) -> bool:
    first = Run(record).turns[0]
    with_tools = [each.request for each in first.exchanges if each.request.tools]
    insists = len(with_tools) > 1 or any(choice(r.body) in ("required", "any") for r in with_tools)
    return insists and not first.is_answered


def _expect_a_working_agent(record: Record) -> None:
    requests, notes = record.of(Request), [note.text for note in record.of(Note)]
    refusals = [failure.error for failure in record.of(Failure) if failure.error]
    stops = [text.partition("\n") for text in notes if text.startswith((STOPPED, UNREAD + "it "))]
    replies = record.of(Sent)
    if stops:
        problem = f"The agent was {stops[0][0].replace(UNREAD, STOPPED)}."
        problem += (
            " It must exit once it has replied." if requests else " It never called the model."
        )
    elif not requests:
        problem = "The agent ended, and never called the model."
        problem += " Point it at {base_url}, OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
    elif len(refusals) == len(requests):
        problem = f"The model could not take the agent's first request: {refusals[0]}"
    elif replies and replies[0].failed:
        problem = "The agent failed on a plain message, which the model answered."
    elif _wants_an_answer_tool(record):
        problem = "The agent demands a call, and did not take the model's text as an answer."
        problem += (
            " The model can answer through a tool only if it is final_answer or final_result."
        )
    else:
        return
    problem += next((f" It {text}." for text in notes if text.startswith(NOT_SERVED)), "")
    # A service's output belongs to no turn, and says more than its client's does.
    stderr = (note for note in record.of(Note) if note.text.startswith(STDERR) and note.turn < 2)
    printed = ["\n".join(note.text.removeprefix(STDERR) for note in stderr)]
    printed += [*(stop[2] for stop in stops), *(reply.text for reply in replies)]
    raise AuditError(problem, next(filter(None, printed), ""))
