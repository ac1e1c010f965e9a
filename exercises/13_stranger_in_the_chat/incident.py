"""Runs the chats of the complaint on the suspect. Run this file to see the evidence."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import suspect

from nanocore.session.manager import SessionManager
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Send, draw

RECALL = "What have you noted for me?"


def day(
    steps: Sequence[Send | Crash], file_stem: Callable[[str], str] = suspect.file_stem
) -> lab.Evidence:
    """Run the steps with a model that knows only what is in its request."""
    numbers = count(1)

    def model(request):
        *earlier, last = [message.content for message in request.messages if message.role == "user"]
        notes = " ".join(text for text in earlier if text != RECALL) or "Nothing."
        return f"{notes if last == RECALL else 'Noted.'} (Reply {next(numbers)})"

    scenario = lab.Scenario(model=model, steps=steps)
    return lab.run(scenario, sessions=partial(SessionManager, file_stem=file_stem))


if __name__ == "__main__":
    evidence = day(
        [
            Send("I am away on Friday.", "telegram:4711"),
            Send("The door code is 2580.", "mail:front.desk@inn.invalid"),
            Send("Order more flour.", "mail:kitchen@inn.invalid"),
            Send("The safe code is 9031.", "mail:front_desk@inn.invalid"),
            Send(RECALL, "telegram:4711"),
            Send(RECALL, "mail:front_desk@inn.invalid"),
            Crash(),
            Send(RECALL, "mail:front_desk@inn.invalid"),
        ]
    )
    rows = [(t.number, t.ctx.session_key, t.ctx.msg.content, t.replies[0]) for t in evidence.turns]
    print(draw.table("A restart came before turn 7", ["turn", "chat", "message", "reply"], rows))
    print(draw.messages(evidence.turns[-1].requests[0].messages, "The request of turn 7"))
    for key, path in evidence.disk.session_files.items():
        print(draw.session(evidence, key, f"Stored for {key}, in {path}"))
