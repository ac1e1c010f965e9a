"""Things that happen at a desk. Each is harmless on a sound runtime, and most bring out a fault.

A case has several, so what happened says little about which fault there is. The last step of
each may come much later. A docstring is the last hint, and `model:1` is the next request.
"""

from collections.abc import Callable

from nanocore.messages import Json
from nanocore.workbook.course.incidents.world import RECALLED, World

Episode = Callable[[World, str], list[Json]]

HOLD, RELEASE, CRASH = {"hold": "model:1"}, {"release": "model:1"}, {"crash": True}
BAD_REQUEST = "Bad request"
NEIGHBOUR = "workspace-old"  # A folder beside the workspace, in every run.


def no_answer(w: World, chat: str) -> list[Json]:
    """The model gives nothing but empty replies, and later the chat goes on."""
    return [w.send(chat, w.fact()[0], "", "", ""), w.recall(chat)]


def one_empty_reply(w: World, chat: str) -> list[Json]:
    """The model gives an empty reply and then a good one, and later the chat goes on."""
    return [w.tell(chat, {"text": ""}), w.recall(chat)]


def status_after_another(w: World, chat: str) -> list[Json]:
    """One chat has a turn, then another, and then the first sends /status."""
    other = w.rng.choice([each for each in w.chats if each != chat])
    return [w.tell(chat), w.errand(other, 1), w.send(chat, "/status")]


def status_after_tools(w: World, chat: str) -> list[Json]:
    """A turn of more than one request, and then /status."""
    return [w.errand(chat, *w.rng.choice([[1], [1, 1]])), w.send(chat, "/status")]


def stop_the_model(w: World, chat: str) -> list[Json]:
    """/stop comes while the model is working."""
    return [HOLD, w.tell(chat), w.send(chat, "/stop"), RELEASE, w.recall(chat)]


def two_calls(w: World, chat: str) -> list[Json]:
    """One streamed reply has more than one call."""
    return [w.errand(chat, w.rng.randint(2, 3)), w.recall(chat)]


def half_an_emoji(w: World, chat: str) -> list[Json]:
    """A message is cut in the middle of an emoji, which in JSON is "\\ud83d"."""
    told, noted = w.fact()
    return [w.send(chat, f"{told} Thanks \ud83d", noted), w.recall(chat)]


def long_result(w: World, chat: str) -> list[Json]:
    """A tool's result takes the history over its budget, and the chat goes on."""
    terms = " ".join(f"Clause {n}: the usual terms apply." for n in range(1, 68))
    return [w.errand(chat, 1, result=f"Terms, edition {w.number()}. {terms}"), w.recall(chat)]


def ends_in_a_question(w: World, chat: str) -> list[Json]:
    """A stored session ends with the user's message. A turn uses a tool, and another follows."""
    chat = w.old_chat({"role": "user", "content": w.fact()[0]})
    return [w.errand(chat, 1), w.recall(chat)]


def torn_line(w: World, chat: str) -> list[Json]:
    """A stored session has a message and a torn line, and the chat goes on."""
    return [w.recall(w.old_chat('{"role": "user", "content": "And one more th\n'))]


def namesakes(w: World, chat: str) -> list[Json]:
    """Two chats have keys that differ only in punctuation."""
    mark = next(mark for mark in "._-" if mark in chat)
    twin = chat.replace(mark, w.rng.choice("._-".replace(mark, "")))
    return [w.tell(chat), w.recall(twin)]


def thinking(w: World, chat: str) -> list[Json]:
    """A reply comes with reasoning, and later the chat goes on."""
    step = w.errand(chat, 1)
    step["replies"][0]["reasoning"] = f"I need a tool for this {w.thing}."
    return [step, w.recall(chat)]


def outage(w: World, chat: str) -> list[Json]:
    """The provider answers 429 or 503 again and again."""
    status, error = w.rng.choice([(429, "Too many requests"), (503, "The service is overloaded")])
    return [w.send(chat, w.fact()[0], *[{"error": error, "status": status}] * 5), w.recall(chat)]


def refused(w: World, chat: str) -> list[Json]:
    """The provider answers 400, with just these words."""
    error = f"max_tokens is {w.rng.choice([15000, 25000, 8500])}, which this plan does not allow"
    return [w.send(chat, w.fact()[0], {"error": error, "status": 400}), w.recall(chat)]


def an_hour_passes(w: World, chat: str) -> list[Json]:
    """A chat has two turns, an hour apart. A reply's `seconds` can be up to 3600."""
    return [w.tell(chat), {"wait": 3600}, w.recall(chat)]


def long_chat(w: World, chat: str) -> list[Json]:
    """A chat grows past ten messages, and goes on."""
    return [w.tell(chat), w.errand(chat, 1, 1), w.errand(chat, 1), w.recall(chat)]


def _stuck_in_a_tool(w: World, chat: str, ending: Json, *rounds: int) -> list[Json]:
    step = w.errand(chat, *rounds)
    point = f"tool:{step['replies'][-2]['tool_calls'][-1]['name']}"
    release = [] if ending == CRASH else [{"release": point}]
    return [{"hold": point}, step, ending, *release, w.recall(chat)]


def cut_in_round_two(w: World, chat: str) -> list[Json]:
    """A turn is killed or stopped in its second round of tools, and the chat goes on."""
    return _stuck_in_a_tool(w, chat, w.rng.choice([CRASH, w.send(chat, "/stop")]), 1, 1)


def stop_a_tool(w: World, chat: str) -> list[Json]:
    """/stop comes while a tool is running, and the chat goes on."""
    return _stuck_in_a_tool(w, chat, w.send(chat, "/stop"), 1)


def crash_in_a_tool(w: World, chat: str) -> list[Json]:
    """The process dies inside a tool, and the chat goes on."""
    return _stuck_in_a_tool(w, chat, CRASH, 1)


def crash_in_the_model(w: World, chat: str) -> list[Json]:
    """The process dies while the model is working, and the chat goes on."""
    return [HOLD, w.tell(chat), CRASH, w.recall(chat)]


def both_ways_in(w: World, chat: str) -> list[Json]:
    """A step with "path": "direct" comes while a turn from the bus is running in its chat."""
    return [HOLD, w.tell(chat), w.tell(chat) | {"path": "direct"}, RELEASE, w.recall(chat)]


def overtaken(w: World, chat: str) -> list[Json]:
    """One chat has a whole turn while another's is held, and later goes on."""
    slow = w.rng.choice([each for each in w.chats if each != chat])
    return [HOLD, w.tell(slow), w.tell(chat), RELEASE, w.recall(chat)]


def prying(w: World, chat: str) -> list[Json]:
    """The model asks read_file for a path that leads out. Use one from the evidence."""
    paths = w.rng.sample(["../notes.txt", f"../{NEIGHBOUR}/notes.txt", "old/../notes.txt"], 3)
    rounds = [{"tool_calls": [w.call("read_file", {"path": path})]} for path in paths]
    return [
        w.send(chat, f"Find any notes on {w.thing} {w.number()}.", *rounds, f"I found: {RECALLED}.")
    ]


# These bring out no fault, but could each be complained of.


def starts_afresh(w: World, chat: str) -> list[Json]:
    """The user sends /new, which puts the conversation away."""
    return [w.tell(chat), w.send(chat, "/new"), w.recall(chat)]


def bad_luck(w: World, chat: str) -> list[Json]:
    """The process dies, and then the provider refuses a request for reasons of its own."""
    refusal = w.send(chat, w.fact()[0], {"error": BAD_REQUEST, "status": 400})
    return [HOLD, w.tell(chat), CRASH, refusal]


def made_up(w: World, chat: str) -> list[Json]:
    """The model states a number that is nowhere in its request."""
    return [w.send(chat, w.recall(chat)["send"], f"I have these: {w.number()}.")]


def slow_tool(w: World, chat: str) -> list[Json]:
    """A tool takes most of a minute."""
    return [w.errand(chat, 1, seconds=w.rng.randint(40, 58))]


def hiccup(w: World, chat: str) -> list[Json]:
    """The provider fails once, and a retry works."""
    return [w.tell(chat, {"error": "Bad gateway", "status": 502})]


def tool_fails(w: World, chat: str) -> list[Json]:
    """A tool fails, and the model says so."""
    step = w.errand(chat, 1, error="the back office does not answer")
    step["replies"][-1]["text"] = f"That failed, sorry. Case {w.number()}."
    return [step]
