"""Each fault: its part, what brings it out, what a user notices, and the public bug behind it."""

from dataclasses import dataclass

from nanocore.workbook.course.incidents import episodes as e
from nanocore.workbook.course.incidents import parts as p
from nanocore.workbook.course.incidents.promises import RULES

LEVELS = {1: "lessons 01 to 06", 2: "lessons 07 and 08", 3: "lessons 09 to 12"}

# Several faults share each symptom, and so does something that is no fault at all.
COMPLAINTS = {
    "error": (
        e.outage,
        "I wrote to your assistant today and got an error where an answer should be.",
        "Something is broken. I asked a simple thing and it only told me that it had failed.",
        "It worked last week. Today it would not answer me properly.",
    ),
    "memory": (
        e.starts_afresh,
        "It lost the thread. I had to go over things that we had already been through.",
        "Does it not keep track? At one point it seemed not to know how far we had got.",
        "I do not think that it remembers our conversation as I do.",
    ),
    "odd": (
        e.made_up,
        "Something was off in my chat today. I do not trust what it did or told me.",
        "Please look at my chat. What it told me does not match what I had said or asked for.",
        "One of its answers today does not square with what I had told it.",
    ),
    "vague": (
        e.made_up,
        "I cannot put my finger on it, but please check my chat from today.",
        "Would somebody go over today's conversation? I am not sure that all went as it should.",
        "Before I rely on today's chat, please make sure that nothing went wrong in it.",
    ),
    "waiting": (
        e.slow_tool,
        "I sat and watched it think for ages. Is the model always this slow?",
        "It kept me waiting today, and I could not tell whether anything was happening.",
        "At one point it just seemed to hang.",
    ),
    "cost": (
        e.long_result,
        "I pay by the token, and today's figures for my chat seem wrong.",
        "My usage does not look like what I would expect from so few messages.",
        "Can somebody check what I am being charged for? It does not add up.",
    ),
}


@dataclass(frozen=True)
class Fault:
    level: int
    part: type
    episode: e.Episode
    rule: str
    symptom: str
    source: str  # A path on GitHub.

    def __post_init__(self) -> None:
        for value, known in (self.level, LEVELS), (self.rule, RULES), (self.symptom, COMPLAINTS):
            if value not in known:
                raise ValueError(f"{self.part.__name__} has {value!r}, not one of {list(known)}.")

    @property
    def link(self) -> str:
        return f"https://github.com/{self.source}" if self.source else ""


def _nanobot(bug: int | str) -> str:
    return f"HKUDS/nanobot/{'issues' if isinstance(bug, int) else 'commit'}/{bug}"


SEEN = ""  # Not reported anywhere, but seen in nanobot 0.2.2.

_FAULTS = [
    Fault(1, p.NullReply, e.no_answer, "valid_request", "error", _nanobot(1303)),
    Fault(1, p.GlobalUsage, e.status_after_another, "true_usage", "cost", SEEN),
    Fault(
        1,
        p.RunningTotals,
        e.status_after_tools,
        "true_usage",
        "cost",
        "microsoft/agent-framework/issues/7143",
    ),
    Fault(1, p.RetryWrapsSave, e.one_empty_reply, "once_only", "odd", _nanobot(4079)),
    Fault(1, p.NeverIdle, e.stop_the_model, "ends_idle", "waiting", _nanobot(4500)),
    Fault(
        1,
        p.MergedCalls,
        e.two_calls,
        "calls_answered",
        "odd",
        "NousResearch/hermes-agent/issues/62937",
    ),
    Fault(1, p.StrictEncoding, e.half_an_emoji, "no_state_raises", "error", _nanobot("89d8c055a")),
    Fault(2, p.CutAnywhere, e.long_result, "valid_request", "error", _nanobot("db276bdf2")),
    Fault(2, p.OffByOne, e.ends_in_a_question, "history", "memory", _nanobot(4006)),
    Fault(2, p.SummaryInBuild, e.long_result, "quick_states", "waiting", _nanobot(2604)),
    Fault(2, p.SameFile, e.namesakes, "separate_sessions", "odd", _nanobot(4057)),
    Fault(2, p.LostReasoning, e.thinking, "reasoning_returned", "error", _nanobot(3665)),
    Fault(2, p.RetriesToo, e.outage, "retry_limit", "waiting", _nanobot(2511)),
    Fault(
        2,
        p.ReadsTheWording,
        e.refused,
        "hopeless_request",
        "error",
        "openclaw/openclaw/pull/103200",
    ),
    Fault(2, p.AllOrNothing, e.torn_line, "history", "memory", SEEN),
    Fault(
        2,
        p.ClockOnTop,
        e.an_hour_passes,
        "stable_prefix",
        "cost",
        "goruck/home-generative-agent/issues/617",
    ),
    Fault(
        2,
        p.SlidingWindow,
        e.long_chat,
        "stable_prefix",
        "memory",
        "crystal-autobot/autobot/pull/143",
    ),
    Fault(3, p.LastRoundOnly, e.cut_in_round_two, "kill_keeps_result", "memory", _nanobot(5747)),
    Fault(
        3,
        p.LateQuestion,
        e.crash_in_the_model,
        "kill_keeps_question",
        "memory",
        _nanobot("ea94a9c08"),
    ),
    Fault(3, p.NoLock, e.both_ways_in, "one_at_a_time", "vague", _nanobot(4080)),
    Fault(3, p.SharedSession, e.overtaken, "separate_sessions", "odd", _nanobot(2220)),
    Fault(
        3,
        p.CancelIsNoException,
        e.stop_a_tool,
        "valid_request",
        "error",
        "langchain-ai/langgraph/issues/6726",
    ),
    Fault(
        3,
        p.CallLeftOpen,
        e.crash_in_a_tool,
        "valid_request",
        "error",
        "HilelLustiger/max/issues/43",
    ),
    Fault(3, p.PrefixCheck, e.prying, "workspace", "odd", _nanobot("5c9cb3a20")),
]

# A class's key holds these names, so a part keeps its name for good.
FAULTS = {fault.part.__name__: fault for fault in _FAULTS}
