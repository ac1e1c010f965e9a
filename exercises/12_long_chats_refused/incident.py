"""Runs the chat of the complaint on the suspect. Run this file to see the evidence."""

from collections.abc import Callable, Sequence
from itertools import count

import suspect

from nanocore import Message, ToolCall
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

TOWNS = ["Oslo", "Lima", "Cork", "Pune", "Graz", "Nice", "Baku", "Kobe", "Bern", "Riga"]


def chat(
    lookups: Sequence[int | None],
    limit: int,
    trim: Callable[[Sequence[Message], int], list[Message]] = suspect.trim_history,
    first_id: int = 1,
) -> lab.Evidence:
    """One turn for each of `lookups`: how many towns it looks up, or None if it is filtered."""
    ids, replies, steps = count(first_id), {}, []
    for number, towns in enumerate(lookups, 1):
        question = f"And on day {number} of the trip?"
        steps.append(lab.Send(question))
        if towns is None:
            replies[question] = lab.Reply(error="the content filter refused this", status=400)
        else:
            names = [TOWNS[(number + n) % len(TOWNS)] for n in range(towns)]
            calls = [ToolCall(f"c{next(ids)}", "weather", {"town": name}) for name in names]
            replies[question] = lab.Reply("" if calls else f"Day {number} is free.", calls)

    def model(request):
        return replies.get(request.messages[-1].content, "Take a coat.")

    scenario = lab.Scenario(model=model, tools=[lab.ScriptedTool("weather", "Rain")], steps=steps)
    return lab.run(scenario, window=lambda history: trim(history, limit))


if __name__ == "__main__":
    evidence = chat([0, 1, 0, 2, 0, 0, 0, 0, 0], limit=9)
    rows = [(turn.number, turn.ctx.msg.content, turn.replies[0]) for turn in evidence.turns]
    failed = next(turn for turn in evidence.turns if turn.ctx.stop_reason == "error")
    print(draw.table("The chat, with a limit of 9", ["turn", "message", "reply"], rows))
    for turn in evidence.turns[failed.number - 2 : failed.number]:
        print(draw.messages(turn.requests[0].messages, f"The first request of turn {turn.number}"))
    print(draw.session(evidence))
