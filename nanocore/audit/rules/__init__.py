"""The rules of an audit. Each is a case, for any driver, and the properties that it is about.

case = RULES["tool_round"].case(seed)
verdict = case.judge(lab.run(case.scenario))
"""

from nanocore.audit.rules import crashes, failures, memory, tools
from nanocore.audit.rules.rule import Rule

RULES: dict[str, Rule] = {
    rule.id: rule
    for rule in (
        tools.tool_round,
        tools.parallel_calls,
        memory.history,
        memory.separate_sessions,
        tools.failed_tool,
        tools.unknown_tool,
        failures.cut_arguments,
        failures.cut_stream,
        failures.rate_limit,
        failures.hopeless_request,
        failures.retry_runs_no_tool,
        tools.endless_calls,
        crashes.kill_keeps_question,
        crashes.kill_keeps_history_valid,
        crashes.kill_keeps_result,
        crashes.two_at_once,
        memory.overflow,
        memory.stable_prefix,
        failures.key_stays_secret,
    )
}
