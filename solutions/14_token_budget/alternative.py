from nanocore import ToolMessage
from nanocore.messages import estimate_tokens

OMITTED = "[Omitted to save space.]"


def ever_smaller(history):
    window = list(history)
    yield window
    starts = [i for i, message in enumerate(window) if message.role == "user"]
    latest = starts[-1]
    for i, message in enumerate(history):
        if i == latest:
            yield from (window[start:] for start in starts)
        if message.role == "tool" and len(message.content) > len(OMITTED):
            window[i] = ToolMessage(OMITTED, message.tool_call_id, message.name)
            yield window if i < latest else window[latest:]


def TokenBudget(budget):
    return lambda history: next(
        (window for window in ever_smaller(history) if estimate_tokens(window) <= budget), []
    )
