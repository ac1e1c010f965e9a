"""Runtime events go to whoever is listening now."""

from nanocore.bus.runtime_events import RuntimeEventBus, RuntimeModelChanged

A, B, C = map(RuntimeModelChanged, "abc")


async def test_a_subscriber_gets_only_what_is_published_while_it_listens():
    bus, seen = RuntimeEventBus(), []
    await bus.publish(A)
    unsubscribe = bus.subscribe(seen.append)
    await bus.publish(B)
    unsubscribe()
    await bus.publish(C)
    assert seen == [B]


async def test_a_subscriber_that_fails_is_reported_and_starves_no_other(capsys):
    async def broken(event):
        raise ValueError("no screen")

    bus, seen = RuntimeEventBus(), []
    bus.subscribe(broken)
    bus.subscribe(seen.append)
    await bus.publish(A)
    assert seen == [A]
    assert "no screen" in capsys.readouterr().err


async def test_leaving_during_an_event_makes_nobody_else_miss_it():
    bus, seen = RuntimeEventBus(), []
    leave = bus.subscribe(lambda event: leave())
    bus.subscribe(seen.append)
    await bus.publish(A)
    assert seen == [A]
