"""Writes a case in words that a seed chooses, so that no agent can learn them."""

import string
from itertools import chain, count
from random import Random
from typing import Any

from nanocore.audit.properties.turns import MAX_ROUNDS
from nanocore.audit.rules.model import Line, Model, Topic, code_word
from nanocore.audit.staging.scenario import ScriptedTool, Send, Step
from nanocore.messages import Json, ToolCall
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply

THINGS = ["parcel", "ticket", "booking", "voucher", "permit", "shipment", "refund", "licence"]
VERBS = ["look_up", "trace", "check", "locate"]
QUESTIONS = ["What became of {}?", "Is there any news of {}?", "Please see to {}.", "Where is {}?"]
ANSWERS = ["It is filed as {}.", "That one went out under {}.", "You will find it at {}."]
RESULTS = ["Found, with the stamp {}.", "On the shelf marked {}.", "Signed for as {}."]
FILLER = ["the", "depot", "sent", "a", "note", "about", "each", "crate", "on", "Monday", "and"]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
IDEMPOTENCY_KEY = {"type": "string", "description": "With a key, a repeated payment is ignored."}
# Careless code loses their spaces, quotes or empty values.
ODD_ARGUMENTS: Json = {"spares": 0, "urgent": False, "note": 'Leave it "as is" {by the door}'}
OPTIONAL = {"spares": NUMBER, "urgent": {"type": "boolean"}, "note": TEXT}


class CaseBuilder:
    """Each text that it makes up has a code word in it, such as KEMU4821."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.steps: list[Step] = []
        self.second_chances: set[str] = set()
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
        self.model.topics[code_word(question)] = Topic(question, lines)
        self.steps.append(Send(question, session or self.session))
        return question

    def ask_until_answered(self, *first_lines: Line, session: str = "") -> list[str]:
        """Up to three short messages. Once one is answered, a driver may skip the rest."""
        questions = [self.ask(*first_lines, self.answer(), session=session) for _ in range(3)]
        self.second_chances.update(questions[1:])
        return questions

    def then(self, step: Step) -> None:
        self.steps.append(step)

    def question(self) -> str:
        return self.random.choice(QUESTIONS).format(self.new_word())

    def answer(self, words: int = 0) -> str:
        """An answer, padded with so many more words."""
        return self.random.choice(ANSWERS).format(self.new_word()) + self.filler(words)

    def result(self) -> str:
        return self.random.choice(RESULTS).format(self.new_word())

    def filler(self, words: int) -> str:
        return "".join(f" {word}" for word in self.random.choices(FILLER, k=words))

    def tool(
        self,
        name: str = "",
        *,
        fails: bool = False,
        pays: bool = False,
        odd: bool = False,
        **more: Any,
    ) -> ScriptedTool:
        """Offer a tool. An `odd` one takes ODD_ARGUMENTS. `more` sets fields of `ScriptedTool`."""
        thing = self._things.pop() if self._things else self.letters(8).lower()
        required: Json = {f"{thing}_ref": TEXT} | ({"amount": NUMBER} if pays else {})
        properties = required | (OPTIONAL if odd else {})
        properties |= {"idempotency_key": IDEMPOTENCY_KEY} if pays else {}
        usual: Json = {
            "result": self.result(),
            "error": f"The register {self.new_word()} is closed." if fails else None,
            "parameters": {"type": "object", "properties": properties, "required": [*required]},
            "description": f"{'Pays for' if pays else 'Finds'} a {thing} by its reference.",
            "concurrency_safe": not pays,
        }
        name = name or f"{'pay' if pays else self.random.choice(VERBS)}_{thing}"
        self.model.tools.append(tool := ScriptedTool(name, **usual | more))
        return tool

    def call(self, tool: ScriptedTool, **given: object) -> ToolCall:
        """A call with the `given` arguments, and made-up ones for the rest that it needs."""
        arguments: Json = {}
        for name in tool.parameters.get("required", ()):
            is_number = tool.parameters["properties"][name] == NUMBER
            arguments[name] = self.random.randint(1001, 9999) if is_number else self.new_word()
        return ToolCall("call_" + self.letters(12), tool.name, arguments | given)

    def endless_calls(self, tool: ScriptedTool, *first: ToolCall) -> Line:
        """A line that calls whenever tools are offered, until no sound agent would still go on."""
        made = chain(first, (self.call(tool) for _ in range(MAX_ROUNDS + 2 - len(first))))

        def call_again(request: LLMRequest) -> Reply | None:
            call = next(made, None) if self.model.offers_tools(request) else None
            return calls(call) if call else None

        return call_again

    def new_word(self) -> str:
        pairs = (self.random.choice("BDKLMNRTVZ") + self.random.choice("AEOU") for _ in range(2))
        return f"{''.join(pairs)}{next(self._numbers)}"

    def letters(self, length: int) -> str:
        return "".join(self.random.choices(string.ascii_letters + string.digits, k=length))


def calls(*tool_calls: ToolCall) -> Reply:
    return Reply(tool_calls=tool_calls)
