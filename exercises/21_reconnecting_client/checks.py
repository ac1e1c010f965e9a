import asyncio
import json
from itertools import count

import pytest

from nanocore import AgentLoop, LLMResponse
from nanocore.channels.channel import Channel
from nanocore.channels.chat import Limits
from nanocore.channels.hub import Hub
from nanocore.providers.base import Delta
from nanocore.session.manager import SessionManager
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation

WORDS = ["heron", "otter", "wren", "vole", "stoat", "newt", "finch", "hare", "moth", "pike"]
UNSHOWN = ("type", "chat", "model", "streamed", "failed", "latency_ms")
TURN = 11  # The envelopes of one turn, three of them deltas.
TWO_DELTAS = 2.5  # This many seconds into a turn, two of them have been sent.


def pieces(question):
    return ["About", f" {question}", " I know little."]


def exchanges(*questions):
    return [line for q in questions for line in [("user", q), ("agent", "".join(pieces(q)))]]


class SlowModel:
    async def chat(self, request, on_delta=None):
        words = pieces(request.messages[-1].content)
        await on_delta(Delta("reasoning", "Let me think."))
        for word in words:
            await asyncio.sleep(1)
            await on_delta(Delta("text", word))
        return LLMResponse("".join(words))


class World:
    """A real gateway, the learner's client, and a connection between them that can be cut."""

    def __init__(self, client_class, rng, workspace):
        self.chat, *self.words = rng.sample(WORDS, len(WORDS))
        self.said = []  # The texts of the client's `message` frames.
        self.losing = False  # Whether what the client sends is lost on the way.
        self._workspace, self._epochs = workspace, count(rng.randint(1, 90))
        self._story, self._had, self._socket = [], set(), None
        self.client = client_class(self.chat, self._send)

    def tell(self, event):
        self._story.append(event)
        lines = self._story if len(self._story) < 17 else ["...", *self._story[-15:]]
        situation(f"The chat is {self.chat!r}. So far:" + "".join(f"\n  {x}" for x in lines))

    async def start(self, window=2000):
        sessions = SessionManager(self._workspace, shared=False)
        agent = AgentLoop(SlowModel(), self._workspace, tools=(), sessions=sessions)
        self.hub = Hub(Limits(window_envelopes=window), lambda: f"e{next(self._epochs)}")
        self._channel = Channel(agent, self.hub)
        self._task = asyncio.create_task(self._channel.run())
        await asyncio.sleep(1)

    async def restart(self):
        self.cut()
        self._task.cancel()
        await self.start()
        self.tell("The gateway restarts.")

    async def ask(self, text, seconds=10):
        """Say something from another tab, and let time pass."""
        self.tell(f"Another tab says {text!r}, and {seconds} s pass.")
        tab = self.hub.connect()
        self._channel.receive(tab, json.dumps({"type": "attach", "chat": self.chat}))
        self._channel.receive(tab, json.dumps({"type": "message", "content": text}))
        await asyncio.sleep(seconds)

    def say(self, text):
        self.tell(f"say({text!r})")
        self.client.say(text)

    def connect(self):
        self._socket, self._attaches = self.hub.connect(), 0
        self.read(1)
        expect(self._attaches, 1, "the number of attach frames sent in answer to hello")

    def come_back(self):
        self.connect()
        self.read()

    def cut(self):
        self.hub.disconnect(self._socket)
        self._socket, self.losing = None, False
        self.tell("connection_lost()")
        self.client.connection_lost()

    def read(self, limit=1000):
        for _ in range(limit):
            if not (text := self._socket.take()):
                return
            frame = json.loads(text)
            shown = [f"{k}={v!r}" for k, v in frame.items() if k not in UNSHOWN]
            self.tell(f"gets  {frame['type']} {' '.join(shown)}"[:90])
            require(frame["type"] != "error", f"The hub refused a frame: {frame.get('reason')}.")
            if "seq" in frame:
                place = frame["epoch"], frame["seq"]
                require(place not in self._had, "Your client had this envelope already.")
                self._had.add(place)
            self.client.receive(frame)

    def _send(self, frame):
        text = json.dumps(frame)
        self.tell(f"sends {text}{' (lost on the way)' * self.losing}")
        require(self._socket, "Your client sent a frame while it had no connection.")
        match json.loads(text):
            case {"type": "attach"}:
                self._attaches += 1
            case {"type": "message", "content": content}:
                self.said.append(content)
        if not self.losing:
            self._channel.receive(self._socket, text)


@pytest.fixture
def play(answer, rng, tmp_path):
    """Runs a story in simulated time, from a gateway that has just started."""

    def run(story, **options):
        async def main():
            world = World(answer.ChatClient, rng, tmp_path)
            await world.start(**options)
            await story(world, world.client, *world.words[:3])

        lab.simulate(main())

    return run


@points(2)
def test_a_chat_is_followed(play):
    """The client attaches, lists messages and replies, and ignores what it does not know."""

    async def story(world, client, first, second, _):
        await world.ask(first)
        world.come_back()
        expect(client.transcript, exchanges(first), "the transcript")
        world.hub.publish(world.chat, {"type": "sticker", "content": "a duck"})
        world.read()
        world.tell("gets  ping")
        client.receive({"type": "ping"})
        await world.ask(second)
        world.read()
        expect(client.transcript, exchanges(first, second), "the transcript")

    play(story)


@points(2)
@cases("after each frame", seeded=1, make=lambda rng: "now and then")
def test_nothing_is_lost_or_doubled(play, rng, case):
    """Wherever the connection breaks, the client gets each envelope exactly once."""

    async def story(world, client, first, second, _):
        world.come_back()
        await world.ask(first)
        world.hub.publish(world.chat, {"type": "sticker"})
        await world.ask(second)
        for _ in range(2 * TURN + 2):
            world.read(1 if case == "after each frame" else rng.randint(0, 4))
            world.cut()
            world.connect()
        world.read()
        expect(client.transcript, exchanges(first, second), "the transcript")

    play(story)


@points(2)
@cases("window", "epoch", "epoch, in a chat that was empty")
def test_each_loss_is_marked_once(play, case):
    """After a long absence or a restart, the transcript has one gap and all that is left."""
    reason = case.split(",")[0]

    async def story(world, client, first, second, third):
        before = [] if "empty" in case else [first]
        world.come_back()
        for question in before:
            await world.ask(question)
        world.read()
        if reason == "window":
            world.cut()
        else:
            await world.restart()
        await world.ask(second)
        await world.ask(third)
        world.connect()
        world.read(1)
        world.cut()
        world.come_back()
        left = [third] if reason == "window" else [second, third]
        lines = [*exchanges(*before), ("gap", reason), *exchanges(*left)]
        expect(client.transcript, lines, "the transcript")

    play(story, window=TURN if reason == "window" else 2000)


@points(2)
@cases("ends", "is stopped", "is stopped while the client is away", "dies with the gateway")
def test_the_draft_follows_the_stream(play, case):
    """draft holds the deltas so far, survives a broken connection, and is emptied in time."""

    async def story(world, client, question, *_):
        world.come_back()
        await world.ask(question, TWO_DELTAS)
        world.read(5)
        expect(client.draft, pieces(question)[0], "the draft")
        world.cut()
        world.hub.publish(world.chat, {"type": "status", "status": "running"})
        world.come_back()
        expect(client.draft, "".join(pieces(question)[:2]), "the draft")
        if case == "ends":
            await asyncio.sleep(10)
            world.read(2)
        elif case == "is stopped":
            await world.ask("/stop")
            world.read()
        elif "away" in case:
            world.cut()
            await world.ask("/stop")
            world.come_back()
        else:
            await world.restart()
            world.come_back()
        expect(client.draft, "", f"the draft of a turn that {case}")

    play(story)


@points(2)
def test_the_status_is_never_stale(play):
    """status is offline until attached, and from then on what the gateway last said."""

    async def story(world, client, first, second, third):
        await world.ask(first)
        await world.ask(second, TWO_DELTAS)
        world.connect()
        for _ in range(TURN + 6):
            world.read(1)
            expect(client.status, "offline", "the status during a replay")
        world.read()
        expect(client.status, "running", "the status")
        await asyncio.sleep(10)
        world.read()
        expect(client.status, "idle", "the status")
        await world.ask(third, TWO_DELTAS)
        world.read()
        expect(client.status, "running", "the status")
        await world.restart()
        expect(client.status, "offline", "the status")
        world.come_back()
        expect(client.status, "idle", "the status")

    play(story)


@points(1)
def test_messages_wait_for_a_connection(play):
    """What is said while offline is sent on attached, in order and once."""

    async def story(world, client, first, second, third):
        await world.ask(first)
        world.say(first)
        world.connect()
        world.cut()
        world.connect()
        world.say(second)
        world.read(TURN)
        expect(world.said, [], "the messages sent before attached")
        expect(client.unconfirmed, [], "unconfirmed, when nothing has been sent")
        world.read(1)
        expect(world.said, [first, second], "the messages sent")
        expect(client.unconfirmed, [first, second], "unconfirmed, before any echo")
        world.cut()
        await asyncio.sleep(TWO_DELTAS)
        world.come_back()
        world.say(third)
        expect(world.said, [first, second, third], "the messages sent")

    play(story)


@points(2)
def test_unconfirmed_messages_are_not_repeated(play):
    """A message is unconfirmed from its sending to its echo, and is never sent again."""

    async def story(world, client, first, second, third):
        world.come_back()
        world.say(first)
        world.losing = True
        world.say(second)
        world.say(first)
        expect(client.unconfirmed, [first, second, first], "unconfirmed")
        expect(client.transcript, [], "the transcript before any echo")
        world.cut()
        await asyncio.sleep(10)
        await world.ask(third)
        world.come_back()
        expect(world.said, [first, second, first], "the messages sent")
        expect(client.unconfirmed, [second, first], "unconfirmed")
        await world.restart()
        world.come_back()
        expect(world.said, [first, second, first], "the messages sent")
        expect(client.unconfirmed, [second, first], "unconfirmed")

    play(story)
