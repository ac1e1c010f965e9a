"""The people, tools and words of one case, and the steps that they take, as in a scenario file."""

from dataclasses import dataclass, field
from random import Random

from nanocore.messages import Json

SETTINGS = {"streaming": True, "compact_after_tokens": 500}
RECALLED = "{on file}"  # The model puts here the numbers that it can see in the request.

NAMES = "ada bo chen dara eli femi gus hana ines jon kai lena mo nia omar pia ravi sara tom uma"
SURNAMES = "berg costa diaz fox ito khan lund moss novak okoro park quinn rao silva wolf"

# A desk, what its customers have, and for each tool: what they ask, and what it returns.
DESKS = [
    ("a bicycle shop", "repair", {
        "repair_status": ("How far along is repair {}?", "Repair {} is ready on"),
        "order_part": ("Order the part for repair {}.", "The part for {} arrives on"),
        "book_pickup": ("Book a pickup for repair {}.", "Pickup of {} is set for"),
    }),
    ("a library", "loan", {
        "due_date": ("When is loan {} due?", "Loan {} is due on"),
        "renew": ("Renew loan {}, please.", "Loan {} now runs until"),
        "remind": ("Remind me about loan {}.", "A reminder for {} goes out on"),
    }),
    ("a ferry line", "booking", {
        "departure": ("When does booking {} sail?", "Booking {} sails on"),
        "add_cabin": ("Add a cabin to booking {}.", "A cabin for {} is held until"),
        "send_ticket": ("Send the ticket for {}.", "The ticket for {} is posted on"),
    }),
    ("a parcel service", "parcel", {
        "track": ("Where is parcel {}?", "Parcel {} reaches the depot on"),
        "redirect": ("Send parcel {} to my office.", "Parcel {} goes to the office on"),
        "insure": ("Insure parcel {} for me.", "Cover for {} begins on"),
    }),
    ("a plant nursery", "order", {
        "stock": ("Is order {} in stock?", "Order {} is in stock from"),
        "deliver": ("Have order {} delivered.", "Order {} goes out on"),
        "invoice": ("I need the invoice for {}.", "The invoice for {} follows on"),
    }),
]  # fmt: skip
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
FACTS = ["door code", "member number", "postbox", "voucher", "extension", "customer number"]
TELLING = ["My {} is {}.", "Please note my {}: {}.", "For your files, the {} is {}.", "New {}: {}."]
NOTING = ["Noted: {}.", "Thanks, I have {} now.", "Got it, {}.", "I will keep {} in mind."]
RECALLING = [
    "Which numbers do you have from me?",
    "Read me back what you have on file.",
    "Where were we? List my numbers.",
    "What have we covered so far?",
]


@dataclass
class World:
    rng: Random
    sessions: Json = field(default_factory=dict)  # What is stored before the day begins.
    runs: dict[str, list[Json]] = field(default_factory=dict)  # What each tool will answer.

    def __post_init__(self) -> None:
        self.desk, self.thing, self._wording = self.rng.choice(DESKS)
        self._names = self.rng.sample(NAMES.split(), len(NAMES.split()))
        # No number has 500 in it, which one fault would take for a status.
        self._numbers = [
            n for n in self.rng.sample(range(1000, 10_000), 200) if "500" not in str(n)
        ]
        self._channel = self.rng.choice(["web", "app", "sms"])
        self.chats = [self.new_chat() for _ in range(self.rng.randint(3, 4))]

    @property
    def tools(self) -> list[Json]:
        return [*({"name": n, "runs": r} for n, r in self.runs.items()), {"name": "read_file"}]

    def new_chat(self) -> str:
        name, surname = self._names.pop(), self.rng.choice(SURNAMES.split())
        return f"{self._channel}:{name}{self.rng.choice('._-')}{surname}"

    def number(self) -> int:
        """No two are the same, so each can be followed through the evidence."""
        return self._numbers.pop()

    def send(self, chat: str, text: str, *replies: Json | str) -> Json:
        """A step, with what the model answers to it. The last reply is given again if need be."""
        timed = [
            {"seconds": self.rng.randint(3, 25) / 10} | ({"text": r} if isinstance(r, str) else r)
            for r in replies
        ]
        return {"send": text, "session": chat, "replies": timed}

    def fact(self) -> tuple[str, str]:
        """Something that a customer says, and the model's answer."""
        number = self.number()
        told = self.rng.choice(TELLING).format(self.rng.choice(FACTS), number)
        return told, self.rng.choice(NOTING).format(number)

    def tell(self, chat: str, *before_the_answer: Json) -> Json:
        told, noted = self.fact()
        return self.send(chat, told, *before_the_answer, noted)

    def recall(self, chat: str) -> Json:
        return self.send(chat, self.rng.choice(RECALLING), f"I have these: {RECALLED}.")

    def errand(self, chat: str, *rounds: int, **how: object) -> Json:
        """A request for tools, with so many calls in each round. `how` changes each tool's run."""
        names = self.rng.sample(list(self._wording), sum(rounds))
        asks, replies = [], list[Json | str]()
        for size in rounds:
            calls = []
            for name in (names.pop() for _ in range(size)):
                (ask, done), number = self._wording[name], self.number()
                result = f"{done.format(number)} {self.rng.choice(DAYS)} (ref {self.number()})."
                run = {"arguments": {self.thing: number}, "result": result, "seconds": 0.4} | how
                self.runs.setdefault(name, []).append(run)
                asks.append(ask.format(number))
                calls.append(self.call(name, {self.thing: number}))
            replies.append({"tool_calls": calls})
        closing = self.rng.choice(["That is done.", "All taken care of.", "I have seen to it."])
        return self.send(chat, " ".join(asks), *replies, f"{closing} Case {self.number()}.")

    def call(self, name: str, arguments: Json) -> Json:
        return {"id": f"call_{self.rng.getrandbits(16):04x}", "name": name, "arguments": arguments}

    def old_chat(self, *last_lines: Json | str) -> str:
        """A chat that has a file from an earlier day."""
        chat, (told, noted) = self.new_chat(), self.fact()
        lines = [{"role": "user", "content": told}, {"role": "assistant", "content": noted}]
        header = {"_type": "metadata", "key": chat}
        self.sessions[f"{chat.replace(':', '_')}.jsonl"] = [header, *lines, *last_lines]
        return chat
