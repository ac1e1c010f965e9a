from nanocore import Tool, ToolError


class StockTool(Tool):
    def __init__(self, stock):
        self.shelves = stock
        (word, about_word), (number, about_number) = self.arguments.items()
        properties = {
            word: {"description": about_word, "type": "string", "minLength": 1},
            number: {"description": about_number, "type": "integer", "minimum": 1, "default": 1},
        }
        self.parameters = {"type": "object", "properties": properties, "required": (word,)}
        self.parameters["additionalProperties"] = False


class FindItems(StockTool):
    name, description, concurrency_safe = "find_items", "Search the stock.", True

    @property
    def arguments(self):
        return {"text": "What to look for", "page": "Which ten"}

    async def execute(self, **given):
        text, page = given["text"], given.get("page", 1)
        items = sorted(self.shelves.items(), key=lambda item: item[0].casefold())
        lines = [f"{k}: {v}\n" for k, v in items if text.casefold() in k.casefold()]
        pages = [lines[start : start + 10] for start in range(0, len(lines), 10)]
        pages = pages or [[f"Nothing matches {text}"]]
        if page > len(pages):
            raise ToolError(f"Pages go up to {len(pages)}.")
        rest = sum(map(len, pages[page:]))
        return "".join(pages[page - 1]) + (f"[page={page + 1} for {rest} others]" if rest else "")


class TakeItem(StockTool):
    name, description = "take_item", "Remove items from the stock."

    @property
    def arguments(self):
        return {"name": "Which item", "count": "How many"}

    async def execute(self, name, count=1):
        try:
            left = self.shelves[name] - count
        except KeyError:
            spellings = {known.casefold(): known for known in self.shelves}
            guess = spellings.get(name.casefold(), "something else")
            raise ToolError(f"Did you mean {guess}? Use find_items.") from None
        if left < 0:
            raise ToolError(f"In stock: {left + count}.")
        self.shelves[name] = left
        return f"Remaining: {left}"
