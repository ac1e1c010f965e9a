"""The services of other teams, as they were in each month. Leave this as it is."""

import random

ACTIONS = ["find", "change", "cancel", "track"]
THINGS = ["order", "return", "voucher", "parcel"]
RULE = "Rule {0}. For goods of class {0}, offer a repair first, and a refund after {1} days."


class Shop:
    def __init__(self, month: str, seed: int = 0) -> None:
        self.month, self.day, self.name = month, 12, "Ada Lind"
        self.handbook_text = "\n".join(RULE.format(n, 10 + n % 20) for n in range(1, 200))
        self.catalogue = [_tool(action, thing) for thing in THINGS for action in ACTIONS]
        self._random, self._seconds = random.Random(seed), 0

    def today(self) -> str:
        return f"{self.day} {self.month}"

    def handbook(self) -> str:
        return self.handbook_text

    def tools(self) -> list[dict]:
        return self._served(self._random.sample(self.catalogue, len(self.catalogue)))

    def customer(self) -> str:
        self._seconds += 7
        card = f"{self.name}, a customer since 2019, with two open orders."
        return card if self.month == "May" else f"{card} On the site for {self._seconds} s."

    def _served(self, value: object) -> object:
        if isinstance(value, list):
            return [self._served(item) for item in value]
        if not isinstance(value, dict):
            return value
        mixed = self.month != "May" and "reason" in value
        keys = self._random.sample(list(value), len(value)) if mixed else value
        return {key: self._served(value[key]) for key in keys}


def _tool(action: str, thing: str) -> dict:
    names = ["number", "reason", "postcode", "email", "note"]
    properties = {name: {"type": "string", "description": f"The {name}."} for name in names}
    parameters = {"type": "object", "properties": properties, "required": ["number", "email"]}
    about = {
        "name": f"{action}_{thing}",
        "description": f"{action.title()} one {thing}.",
    }
    return {"type": "function", "function": about | {"parameters": parameters}}
