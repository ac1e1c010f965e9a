"""Exercise 03: a tool of your own. README.md has the task."""

from nanocore import Tool, ToolError

PAGE_SIZE = 10


class FindItems(Tool):
    """Looks items up by a part of their name."""

    name = "find_items"
    description = ""

    def __init__(self, stock: dict[str, int]) -> None:
        self.stock = stock
        self.parameters = {"type": "object", "properties": {}}

    async def execute(self, text: str, page: int = 1) -> str:
        """One page of the items that match, a line for each."""
        raise NotImplementedError


class TakeItem(Tool):
    """Takes some of one item out of the stock."""

    name = "take_item"
    description = ""

    def __init__(self, stock: dict[str, int]) -> None:
        self.stock = stock
        self.parameters = {"type": "object", "properties": {}}

    async def execute(self, name: str, count: int = 1) -> str:
        """Lower the item's number, and say how many are left."""
        raise NotImplementedError
