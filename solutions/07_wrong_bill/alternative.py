import asyncio
from contextlib import ExitStack
from contextvars import ContextVar

from nanocore import log
from nanocore.workbook.logs import select

payer = ContextVar("payer", default="house")


def first_wrong_charge(entries):
    def is_right(charge):
        if charge.fields["name"] == "house":
            return not charge.context
        return f"nanocore.session.key={charge.fields['name']}" in charge.context

    wrong = [charge for charge in select(entries, "billing.charged") if not is_right(charge)]
    return entries.index(wrong[0]) if wrong else None


async def test_a_bystander_is_not_charged(make_meter):
    meter, opened, finished = make_meter(), asyncio.Event(), asyncio.Event()

    async def bystander():
        with meter.billing("bystander"):
            opened.set()
            await finished.wait()

    task = asyncio.create_task(bystander())
    await opened.wait()
    with log.with_logger(meter):
        log.log("nanocore.usage", total_tokens=1)
    finished.set()
    await task
    assert "bystander" not in meter.bills


class Meter:
    def __init__(self):
        self.charges = []

    @property
    def bills(self):
        return {who: sum(n for w, n in self.charges if w == who) for who, _ in self.charges}

    def billing(self, name):
        block = ExitStack()
        block.callback(payer.reset, payer.set(name))
        return block

    def log_entry(self, entry):
        match entry.event, entry.fields:
            case "nanocore.usage", {"total_tokens": tokens}:
                self.charges.append((payer.get(), tokens))
                log.info("billing.charged", "Charged", name=payer.get(), tokens=tokens)

    def close(self):
        pass
