import asyncio
import re

from servers import SCHEMA, Server

from nanocore import Tool, ToolCall, ToolError
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, drawing, expect, points, require, situation

NAMES = ["find", "lend", "renew", "reserve", "shelve", "weigh", "stamp", "count"]
WORDS = ["heron", "otter", "lichen", "basalt", "quince", "fjord"]
LEGAL = re.compile(r"[A-Za-z0-9_-]{1,64}")
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bridge", "version": "1"},
}
FAILED, TIMEOUT, FOR_EVER = "raised ToolError", 10, 1000


def simulated(play):
    """Runs the function at once. If a task of the learner's has crashed, that is the first news."""

    async def watched():
        tasks = []

        def keep(loop, work, **options):
            tasks.append(asyncio.Task(work, loop=loop, **options))
            return tasks[-1]

        asyncio.get_running_loop().set_task_factory(keep)
        try:
            await play()
        finally:
            unawaited = [task.exception() for task in tasks if task._log_traceback]
            for task in tasks:
                task.cancel()  # A reader is meant to be waiting still.
            if tasks:
                await asyncio.wait(tasks, timeout=1)
            for error in unawaited:
                if not isinstance(error, ToolError):
                    raise error

    lab.simulate(watched())


async def in_time(work, what):
    try:
        async with asyncio.timeout(FOR_EVER) as limit:
            return await work
    except TimeoutError:
        require(not limit.expired(), f"{what} was still waiting after {FOR_EVER} seconds.")
        raise


async def connect(answer, server, name="library"):
    drawing(server.pipe)
    tools = await in_time(answer.connect(name, server.pipe, TIMEOUT), "connect")
    require(not server.complaints, f"The server complains that {''.join(server.complaints[:1])}.")
    fine = type(tools) is list and all(isinstance(tool, Tool) for tool in tools)
    require(fine, "connect must return a list of Tool objects.")
    return tools


async def only_tool(answer, server):
    tools = await connect(answer, server)
    expect(len(tools), 1, "the number of tools")
    return tools[0]


async def call(tool, **arguments):
    """What came of a call, and after how many seconds."""
    now = asyncio.get_running_loop().time
    started = now()
    try:
        outcome = await in_time(tool.execute(**arguments), "A call")
    except ToolError:
        outcome = FAILED
    return {"outcome": outcome, "seconds": round(now() - started)}


def came(outcome, seconds=0):
    return {"outcome": outcome, "seconds": seconds}


def text(words):
    return {"type": "text", "text": words}


@points(2)
def test_tools_are_listed_and_called(answer, rng):
    """Rule 1: each listed tool becomes a Tool, and executing it gives the text of its result."""

    @simulated
    async def play():
        name, (a, b) = rng.choice(NAMES), rng.sample(WORDS, 2)
        situation(f"The server is called library. Its tools are {name} and undescribed.")
        tools = await connect(answer, server := Server([name, "undescribed"]))
        for message in server.heard("initialize"):
            params = message.get("params") or {}
            needed = {key: HELLO[key] for key in HELLO if key in params or key == "protocolVersion"}
            expect(params, needed, "the params of initialize", why="Send HELLO as you got it.")
        seen = {tool.name: [tool.description, tool.parameters] for tool in tools}
        wanted = {f"mcp_library_{name}": [f"This is {name}", SCHEMA]}
        expect(seen, wanted | {"mcp_library_undescribed": ["", SCHEMA]}, "the tools, by name")
        tool = next(tool for tool in tools if tool.name.endswith(name))
        expect((await call(tool, word=a))["outcome"], f"{name}: {a}", "the result")
        parts = [text(a), {"type": "image", "data": "", "mimeType": "image/png"}, text(b)]
        mixed = await call(tool, response={"result": {"content": parts}})
        expect(mixed["outcome"], f"{a}\n{b}", "the result of a call that gave three parts")


@points(1)
@cases("an error", "a result with isError")
def test_a_failure_is_a_tool_error(answer, rng, case):
    """Rule 2: both kinds of failure raise ToolError, with the server's message."""

    @simulated
    async def play():
        words = f"No {rng.choice(WORDS)} is left"
        response = {"result": {"content": [text(words)], "isError": True}}
        if case == "an error":
            response = {"error": {"code": -32603, "message": words}}
        situation(f"The server answers a call with {case}.")
        tool = await only_tool(answer, Server(["find"]))
        try:
            result = await in_time(tool.execute(response=response), "The call")
        except ToolError as error:
            require(words in str(error), f"Your ToolError says {str(error)!r}, without {words!r}.")
        else:
            require(
                False, f"execute returned {result!r}, which the model would take for a success."
            )


@points(2)
@cases("has three pages", "has an empty page", "goes round in circles", "has a tool on two pages")
def test_every_page_is_read(answer, rng, case):
    """Rule 3: the tools of every page are there, each once."""

    @simulated
    async def play():
        names = rng.sample(NAMES, 6)
        pages = [names[:2], [] if "empty" in case else names[2:4], names[4:]]
        pages[2] += names[:1] if "two" in case else []
        situation(f"The list {case}: {pages}")
        tools = await connect(answer, server := Server(*pages, circles="circles" in case))
        wanted = sorted({f"mcp_library_{name}" for page in pages for name in page})
        expect(sorted(tool.name for tool in tools), wanted, "the names, sorted")
        if "circles" not in case:
            expect(len(server.heard("tools/list")), len(pages), "the number of tools/list requests")


def awkward_names(rng, case):
    a, b = rng.sample(NAMES, 2)
    return {
        "odd characters": [f"books.{a}", f"{b} a book", f"{a}/größe", b],
        "lookalikes": [f"{a}.{b}", f"{a} {b}", f"{a}_{b}", f"{a}_{b}\n", "検索", "貸出"],
        "long names": [a * 20 + "_one", a * 20 + "_two", "x" * 52, "x" * 53],
    }[case]


@points(3)
@cases("odd characters", "lookalikes", "long names")
def test_names_are_legal_distinct_and_lasting(answer, rng, case):
    """Rule 4: every tool has a legal name of its own, whatever the order of the list."""

    @simulated
    async def play():
        names, server = awkward_names(rng, case), "my.library" if "odd" in case else "library"
        situation(f"The server is called {server}, and its tools are {names}.")
        given = []
        for listed in (names, names[::-1]):
            ours = {}
            for tool in await connect(answer, Server(listed), server):
                legal = type(tool.name) is str and LEGAL.fullmatch(tool.name)
                require(legal, f"A provider would refuse the name {tool.name!r}.")
                require(tool.name not in ours.values(), f"Two tools are called {tool.name}.")
                ours[(await call(tool))["outcome"].removesuffix(": ")] = tool.name
            expect(sorted(ours), sorted(names), "the server's tools that yours reached")
            given.append(ours)
        for name in names:
            if LEGAL.fullmatch(plain := f"mcp_{server}_{name}"):
                expect(given[0][name], plain, f"your name for {name}")
        expect(given[1], given[0], "your names when the list is in reverse")


@points(2)
@cases("says nothing else", "also sends notifications and pings")
def test_answers_find_their_calls(answer, rng, case):
    """Rule 5: overlapping calls each get their own answer, and a ping gets one too."""

    @simulated
    async def play():
        words, waits = rng.sample(WORDS, 3), rng.choice([[6, 2, 4], [4, 6, 2], [8, 4, 2]])
        situation(f"Three calls overlap, and take {waits} seconds. The server {case}.")
        tool = await only_tool(answer, server := Server(["find"], chatty="pings" in case))
        calls = list(zip(words, waits, strict=True))
        results = await asyncio.gather(*(call(tool, word=w, seconds=s) for w, s in calls))
        expect(results, [came(f"find: {w}", s) for w, s in calls], "the three calls")
        said = [message for _, _, message in server.pipe.said]
        pings = [message["id"] for message in said if message.get("method") == "ping"]
        pongs = [message.get("id") for message in said if message.get("result") == {}]
        expect(pongs, pings, "the ids of your answers to pings")


@points(3)
@cases("is silent", "keeps sending notifications")
def test_a_slow_call_is_given_up(answer, rng, case):
    """Rule 6: a call fails at the time limit, is cancelled, and disturbs no later call."""

    @simulated
    async def play():
        slow, quick = rng.sample(WORDS, 2)
        situation(
            f"The timeout is {TIMEOUT} seconds. A call takes 14, and meanwhile the server {case}. "
            "When you have given it up, a second call begins, which takes 6."
        )
        tool = await only_tool(answer, server := Server(["find"], chatty="keeps" in case))
        expect(await call(tool, word=slow, seconds=14), came(FAILED, TIMEOUT), "the first call")
        expect(
            await call(tool, word=quick, seconds=6), came(f"find: {quick}", 6), "the second call"
        )
        calls = server.heard("tools/call")
        expect(len(calls), 2, "the number of calls that the server got")
        cancelled = [
            m.get("params") for m in server.heard("notifications/cancelled") if "id" not in m
        ]
        ids = [(params or {}).get("requestId") for params in cancelled]
        expect(ids, [calls[0]["id"]], "the requestId of each notifications/cancelled")


@points(2)
def test_death_ends_every_wait(answer, rng):
    """Rule 7: when the server dies, waiting calls and later calls fail at once."""

    @simulated
    async def play():
        seconds = rng.randint(1, 5)
        situation(
            f"Three calls are waiting. After {seconds} s the server answers the first, and dies at "
            "the same moment. Then comes a fourth call."
        )
        tool = await only_tool(answer, server := Server(["find"]))

        def answer_and_die():
            for first in server.heard("tools/call")[:1]:
                server.pipe.deliver({"id": first.get("id"), "result": {"content": [text("Here")]}})
            server.pipe.deliver(None)

        asyncio.get_running_loop().call_later(seconds, answer_and_die)
        results = await asyncio.gather(*(call(tool, seconds=8) for _ in range(3)))
        expect(results, [came("Here", seconds), *[came(FAILED, seconds)] * 2], "the three calls")
        expect(await call(tool), came(FAILED), "the fourth call")


@points(1)
@cases((1, "death"), (1, "silence"), (2, "error"), (3, "silence"), (3, "death"))
def test_a_server_that_cannot_list_has_no_tools(answer, case):
    """Rule 8: connect returns an empty list if any of its requests fails."""

    @simulated
    async def play():
        situation("The list has two pages, and all goes well.")
        expect(len(await connect(answer, Server(["find"], ["lend"]))), 2, "the number of tools")
        situation(f"The list has two pages. Request {case[0]} is met with {case[1]}.")
        started = asyncio.get_running_loop().time()
        tools = await connect(answer, Server(["find"], ["lend"], trouble=dict([case])))
        expect([tool.name for tool in tools], [], "the tools")
        if case[1] == "silence":
            seconds = round(asyncio.get_running_loop().time() - started)
            expect(seconds, TIMEOUT, "the seconds for which connect waited")


@points(1)
def test_a_turn_outlives_the_server(answer, rng):
    """On the real runtime, a turn uses an oddly named tool, loses the server, and still answers."""
    word, server = rng.choice(WORDS), Server(["books.find"])
    situation("The model calls books.find twice. The server dies in the second call.")

    async def add_tools(agent):
        agent.tools.register(await only_tool(answer, server))

    def model(request):
        name, number = request.tools[0]["function"]["name"], len(request.messages)
        if not LEGAL.fullmatch(name):
            return lab.Reply(error=f"{name} is no valid name for a tool", status=400)
        call = ToolCall(f"c{number}", name, {"word": word, "die": number > 2})
        return lab.Reply(tool_calls=[call]) if number < 6 else "The library has shut."

    (turn,) = lab.run(lab.Scenario(model=model, steps=[lab.Send("Go.")]), setup=add_tools).turns
    expect(turn.replies, ["The library has shut."], "the replies")
    first, second = (m.content for m in turn.requests[-1].messages if m.role == "tool")
    expect([first, second[:6]], [f"books.find: {word}", "Error:"], "the two results")
