import json
import re

from nanocore import Tool, ToolCall, ToolError
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation

KINDS = ["hinge", "peg", "bolt", "washer", "hook", "rivet"]
STUFFS = ["Brass", "iron", "oak", "Steel", "copper", "Nylon", "ash", "Zinc", "pine", "Tin"]
FINISHES = ["black", "bright", "dull", "heavy", "light", "long", "short", "thin"]
SMALL = {"Steel Hinge": 12, "oak peg": 30, "iron hinge": 0, "Brass hinge": 4}
ARGUMENTS = {"find_items": ("text", "page"), "take_item": ("name", "count")}
CLASSES = {"find_items": "FindItems", "take_item": "TakeItem"}


def any_stock(rng, **sizes):
    """So many items of each kind, in no order. No name holds a digit."""
    styles = [(stuff, finish) for stuff in STUFFS for finish in FINISHES]
    names = [f"{a} {kind} {b}" for kind, n in sizes.items() for a, b in rng.sample(styles, n)]
    return {name: rng.randint(11, 99) for name in rng.sample(names, len(names))}


class Watched(Tool):
    """The registry turns any exception into a result. This keeps it, to show where it came from."""

    def __init__(self, tool):
        self.name, self.description = tool.name, tool.description
        self.parameters, self.tool = tool.parameters, tool
        self.runs, self.slip = 0, None

    async def execute(self, /, **arguments):
        self.runs += 1
        try:
            return await self.tool.execute(**arguments)
        except ToolError:
            raise
        except Exception as slip:
            self.slip = slip
            raise


class Storeroom:
    def __init__(self, answer, stock, about=""):
        self.stock, self.about = dict(stock), about or f"The stock is {stock}."
        self.answer = answer
        situation(self.about)
        self.tools = [Watched(answer.FindItems(self.stock)), Watched(answer.TakeItem(self.stock))]
        expect([tool.name for tool in self.tools], list(ARGUMENTS), "the names of the tools")

    def point_at(self, tool):
        """A failure points at what the check last asked the answer for."""
        getattr(self.answer, CLASSES[tool])

    def call(self, tool, arguments):
        """Have the model make one call in a real turn, and return the log's fields for it."""
        self.point_at(tool)
        asked = f"{self.about}\nThe model calls {tool} with {json.dumps(arguments)}."
        situation(asked)
        script = [lab.Reply(tool_calls=[ToolCall("c1", tool, arguments)]), "Done."]
        evidence = lab.run(lab.Scenario(model=script, steps=[lab.Send("Go.")]), tools=self.tools)
        for watched in self.tools:
            if watched.slip:
                raise watched.slip
        (fields,) = (e.fields for e in evidence.log if e.event == "nanocore.tool.finished")
        situation(f"{asked}\nIt is given {fields['result'][:400]!r}.")
        return fields

    def result(self, tool, **arguments):
        fields = self.call(tool, arguments)
        require(fields["ok"], "The call failed, and should have worked.")
        return fields["result"].strip()

    def error(self, tool, **arguments):
        before = dict(self.stock)
        fields = self.call(tool, arguments)
        require(not fields["ok"], "The call counts as a success. To fail, raise ToolError.")
        error = fields["result"].removeprefix("Error: ")
        require(len(error) <= 300, f"The error is {len(error)} characters long. The limit is 300.")
        expect(self.stock, before, "the stock after a failed call")
        return error


def require_number(number, text, what):
    require(str(number) in re.findall(r"\d+", text), f"That does not give {what}: {number}.")


def lines_for(stock, text):
    found = {name.lower(): f"{name}: {n}" for name, n in stock.items()}
    return [found[name] for name in sorted(found) if text.lower() in name]


@points(1)
def test_the_tools_are_described(answer):
    """Each tool and each argument has a description, and the schema gives types and `required`."""
    room = Storeroom(answer, SMALL)
    for tool in room.tools:
        room.point_at(tool.name)
        situation(f"The model reads the definition of {tool.name}.")
        require(
            type(tool.description) is str and tool.description.strip(), "It has no description."
        )
        word, number = ARGUMENTS[tool.name]
        properties = tool.parameters.get("properties", {})
        types = {name: schema.get("type") for name, schema in properties.items()}
        expect(types, {word: "string", number: "integer"}, "the types of its arguments")
        expect(tool.parameters.get("required"), [word], "its required arguments")
        for name, schema in properties.items():
            require(schema.get("description", "").strip(), f"`{name}` has no description.")


@points(2)
@cases("hinge", seeded=2, make=lambda rng: rng.choice(KINDS).upper()[: rng.randint(3, 5)])
def test_matches_are_listed(answer, rng, case):
    """find_items lists the matches in alphabetical order, and finding nothing is no error."""
    stock = SMALL if case == "hinge" else any_stock(rng, **{k: rng.randint(1, 3) for k in KINDS})
    room = Storeroom(answer, stock)
    expect(room.result("find_items", text=case).splitlines(), lines_for(stock, case), "the lines")
    absent = "h.nge" if case == "hinge" else rng.choice(["anvil", "ladder", "sprocket"])
    require(absent in room.result("find_items", text=absent), f"That does not repeat {absent!r}.")


@points(2)
@cases(20, seeded=1, make=lambda rng: rng.randint(24, 29))
def test_long_lists_come_in_pages(answer, rng, case):
    """A page has at most 10 items and says what follows. A page past the last is an error."""
    kind, other = rng.sample(KINDS, 2)
    stock = any_stock(rng, **{kind: case, other: 15})
    room = Storeroom(answer, stock, f"Of {len(stock)} items, {case} match {kind!r}.")
    rest, page = lines_for(stock, kind), 0
    while rest:
        wanted, rest, page = rest[:10], rest[10:], page + 1
        lines = room.result("find_items", text=kind, page=page).splitlines()
        expect(lines[:10] if rest else lines, wanted, "the lines")
        if rest:
            expect(len(lines), 11, "the number of lines, with the one that says what follows")
            require_number(len(rest), lines[-1], "the number of items that follow")
            require_number(page + 1, lines[-1], "the next page")
    for beyond in (page + 1, page + 5):
        require_number(page, room.error("find_items", text=kind, page=beyond), "the last page")


@points(2)
def test_items_are_taken(answer, rng):
    """take_item lowers the stock and says how many are left, and find_items sees each change."""
    stock = any_stock(rng, **dict.fromkeys(rng.sample(KINDS, 3), 1))
    name = rng.choice(list(stock))
    room, some = Storeroom(answer, stock), rng.randint(2, 4)
    for given in ({"count": some}, {}, {"count": stock[name] - some - 1}):
        room.about = f"The stock is {stock}."
        stock[name] -= given.get("count", 1)
        result = room.result("take_item", name=name, **given)
        expect(room.stock, stock, "the stock afterwards")
        require_number(stock[name], result, "how many are left")
    room.stock[f"{name} spare"] = some
    room.about = f"take_item has taken the last {name}. A delivery adds {some} of {name} spare."
    lines = room.result("find_items", text=name).splitlines()
    expect(lines, [f"{name}: 0", f"{name} spare: {some}"], "the lines")
    require_number(some - 1, room.result("take_item", name=f"{name} spare"), "how many are left")


@points(2)
def test_errors_say_how_to_do_better(answer, rng):
    """A failed take_item raises a short ToolError that helps, and changes nothing."""
    stock = any_stock(rng, **dict.fromkeys(KINDS, 40))
    name = rng.choice([name for name in stock if not name.islower()])
    room = Storeroom(
        answer, stock, f"Among {len(stock)} items there are {stock[name]} of {name!r}."
    )
    error = room.error("take_item", name=name, count=stock[name] + rng.randint(1, 3))
    require_number(stock[name], error, "how many there are")
    for wrong in ("anvil", name.upper()):
        error = room.error("take_item", name=wrong)
        require("find_items" in error, "That does not send the model to find_items.")
    require(name in error, f"That does not give the exact name, {name!r}.")
    room.stock[name], room.about = 0, f"{name!r} is in the stock, and has run out."
    require_number(0, room.error("take_item", name=name), "how many there are")


@points(2)
@cases(*ARGUMENTS)
def test_the_schema_keeps_nonsense_out(answer, rng, case):
    """Arguments that are missing, empty, below 1, not whole or unknown never reach execute."""
    room, (word, number) = Storeroom(answer, SMALL | {"x": 3}), ARGUMENTS[case]
    fine = {word: "x"}
    room.result(case, **fine, **{number: 1})
    slips = [{number: 0}, {number: 1.5}, {word: ""}, {rng.choice(["colour", "shelf"]): "red"}]
    for arguments in ({}, *(fine | slip for slip in slips)):
        room.call(case, arguments)
        reached = sum(tool.runs for tool in room.tools) > 1
        require(not reached, "The call reached execute. The schema should have refused it.")


@points(1)
def test_only_safe_calls_may_overlap(answer):
    """A tool is concurrency_safe if, and only if, the order of its calls makes no difference."""
    situation("One reply calls the same tool twice, and there is one hinge left.")
    for tool, safe in ((answer.FindItems, True), (answer.TakeItem, False)):
        expect(tool({"hinge": 1}).concurrency_safe, safe, "concurrency_safe of " + tool({}).name)
