import shop

from nanocore.record import ToolStart
from nanocore.workbook.course.kit import Suite, cases, drawing, expect, points, situation
from nanocore.workbook.lab import draw


def suite_of(answer):
    return Suite(answer, "run", shop.running(shop.Guard), called="a guard that keeps the contract")


@points(3)
@cases(True, False, True, True)
def test_the_moment_is_found(answer, rng, case):
    """second_refund gives the position of the moment that starts a second refund, or None."""
    record, order = shop.day(rng, faulty=case)
    starts = [
        place
        for place, moment in enumerate(record.moments, start=1)
        if isinstance(moment, ToolStart) and moment.arguments["order"] == order
    ]
    situation("Another day at the shop, with " + ("its own guard." if case else "a correct guard."))
    drawing(draw.timeline(record, lanes=["messages", "tools"], numbers=True))
    why = f"That is the second start for {order}." if case else "No refund that worked is repeated."
    expect(answer.second_refund(record), starts[1] if case else None, "the position", why=why)


@points(4)
def test_your_test_catches_the_shops_guard(answer):
    """Your tests pass on any guard that keeps the contract, and one fails on the shop's."""
    suite = suite_of(answer)
    suite.must_pass()
    suite.must_pass(
        shop.running(shop.Rewritten), "a correct guard that words its refusal differently"
    )
    suite.must_catch(shop.running(shop.ShopsGuard), "the shop's guard")


@points(2)
def test_rule_2_is_held(answer):
    """Your tests notice when a refund that the bank refused cannot be tried again."""
    what = "a guard that counts a refund that the bank refused as paid"
    suite_of(answer).must_catch(shop.running(shop.CountsAttempts), what)


@points(3)
def test_rule_3_is_held(answer):
    """Your tests notice when another order is refused."""
    suite = suite_of(answer)
    suite.must_catch(shop.running(shop.OneRefundEver), "a guard that allows one refund in all")
    what = "a guard that refuses every order once a turn has failed"
    suite.must_catch(shop.running(shop.FreezesAfterAFailure), what)
