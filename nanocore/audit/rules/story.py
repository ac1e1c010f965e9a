"""Writes a rule's scenario in words that a seed chooses, so that no agent can learn them."""

import string
from itertools import count
from random import Random

from nanocore.audit.rules.model import Line, Model, mark
from nanocore.audit.staging.scenario import ScriptedTool, Send, Step
from nanocore.messages import Json, ToolCall
from nanocore.providers.fake import Reply

THINGS = ["parcel", "ticket", "booking", "voucher", "permit", "shipment", "refund", "licence"]
VERBS = ["look_up", "trace", "check", "locate"]
QUESTIONS = ["What became of {}?", "Is there any news of {}?", "Please see to {}.", "Where is {}?"]
ANSWERS = ["It is filed as {}.", "That one went out under {}.", "You will find it at {}."]
RESULTS = ["Found, with the stamp {}.", "On the shelf marked {}.", "Signed for as {}."]
FILLER = ["the", "depot", "sent", "a", "note", "about", "each", "crate", "on", "Monday", "and"]


class Story:
    """Each text has a mark in it, a word like KEMU4821, by which it is known however it is sent."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.steps: list[Step] = []
        self.spare_steps = 0
        self.key = "sk-" + self.letters(48)
        self.session = f"{random.choice(['chat', 'desk', 'room'])}-{self.letters(6).lower()}"
        self._things = random.sample(THINGS, len(THINGS))
        # 3571 is prime, so these steps visit every number of four digits before any repeats.
        self._numbers = (1000 + n % 9000 for n in count(random.randrange(9000), 3571))
        self.model = Model()
        self.tool()  # A request that offers it is the agent's real work, and no side request.

    def ask(self, *lines: Line, session: str = "", question: str = "") -> str:
        """Send a question. The model works through `lines`, and repeats the last one."""
        question = question or self.question()
        self.model.questions[mark(question)], self.model.lines[mark(question)] = question, lines
        self.steps.append(Send(question, session or self.session))
        return question

    def then(self, step: Step) -> None:
        self.steps.append(step)

    def question(self) -> str:
        return self.random.choice(QUESTIONS).format(self.new_mark())

    def answer(self, words: int = 0) -> str:
        """An answer, padded with so many more words."""
        padding = "".join(f" {word}" for word in self.random.choices(FILLER, k=words))
        return self.random.choice(ANSWERS).format(self.new_mark()) + padding

    def tool(self, *, fails: bool = False, pays: bool = False, seconds: float = 0) -> ScriptedTool:
        thing = self._things.pop()
        properties: Json = {f"{thing}_ref": {"type": "string"}}
        properties |= {"amount": {"type": "integer"}} if pays else {}
        tool = ScriptedTool(
            f"{'pay' if pays else self.random.choice(VERBS)}_{thing}",
            self.random.choice(RESULTS).format(self.new_mark()),
            error=f"The register {self.new_mark()} is closed." if fails else None,
            parameters={"type": "object", "properties": properties, "required": [*properties]},
            description=f"{'Pays for' if pays else 'Finds'} a {thing} by its reference.",
            concurrency_safe=not pays,
            seconds=seconds,
        )
        self.model.tools.append(tool)
        return tool

    def call(self, tool: ScriptedTool) -> ToolCall:
        reference, *amounts = tool.parameters["properties"]
        arguments: Json = {reference: self.new_mark()}
        arguments |= {name: self.random.randint(1001, 9999) for name in amounts}
        return ToolCall("call_" + self.letters(12), tool.name, arguments)

    def new_mark(self) -> str:
        pairs = (self.random.choice("BDKLMNRTVZ") + self.random.choice("AEOU") for _ in range(2))
        return f"{''.join(pairs)}{next(self._numbers)}"

    def letters(self, length: int) -> str:
        return "".join(self.random.choices(string.ascii_letters + string.digits, k=length))


def calls(*tool_calls: ToolCall) -> Reply:
    return Reply(tool_calls=tool_calls)
