"""Exercise 03: a tool of your own."""

import math

from nanocore import Tool, ToolError

PAGE_SIZE = 10


class FindItems(Tool):
    name = "find_items"
    description = "List the storeroom's items whose names contain a text, and how many there are."
    concurrency_safe = True  # It only reads.

    def __init__(self, stock: dict[str, int]) -> None:
        self.stock = stock
        self.parameters = {
            "type": "object",
            "properties": {
                "text": {"type": "string", "minLength": 1, "description": "Part of a name."},
                "page": {"type": "integer", "minimum": 1, "description": "1 if left out."},
            },
            "required": ["text"],
            "additionalProperties": False,
        }

    async def execute(self, text: str, page: int = 1) -> str:
        names = sorted((n for n in self.stock if text.lower() in n.lower()), key=str.lower)
        if not names:
            return f"No item has {text!r} in its name. Try a shorter text."
        last = math.ceil(len(names) / PAGE_SIZE)
        if page > last:
            raise ToolError(f"there is no page {page}; the last is {last}")
        end = page * PAGE_SIZE
        lines = [f"{name}: {self.stock[name]}" for name in names[end - PAGE_SIZE : end]]
        if page < last:
            lines.append(f"{len(names) - end} more follow. Ask for page {page + 1}.")
        return "\n".join(lines)


class TakeItem(Tool):
    name = "take_item"
    description = "Take some of one item out of the storeroom. This cannot be undone."
    concurrency_safe = False  # Of two calls for the last hinge, the first must get it.

    def __init__(self, stock: dict[str, int]) -> None:
        self.stock = stock
        self.parameters = {
            "type": "object",
            "properties": {
                "name": {"type": "string", "minLength": 1, "description": "The exact name."},
                "count": {"type": "integer", "minimum": 1, "description": "1 if left out."},
            },
            "required": ["name"],
            "additionalProperties": False,
        }

    async def execute(self, name: str, count: int = 1) -> str:
        if name not in self.stock:
            raise ToolError(self._advice(name))
        if count > self.stock[name]:
            raise ToolError(f"there are only {self.stock[name]}, so none were taken")
        self.stock[name] -= count
        return f"Took {count} of {name}. {self.stock[name]} left."

    def _advice(self, name: str) -> str:
        advice = "no item has that name; look it up with find_items"
        near = next((known for known in self.stock if known.lower() == name.lower()), None)
        return f"{advice}, or try {near!r}" if near else advice
