"""The message bus."""

from nanocore.bus.events import InboundMessage
from nanocore.bus.queue import MessageBus


def message(text, **options):
    return InboundMessage("chat", "ada", "7", text, **options)


def test_the_session_key_is_channel_and_chat_unless_overridden():
    assert message("Hi.").session_key == "chat:7"
    assert message("Hi.", session_key_override="other").session_key == "other"


async def test_messages_that_are_put_back_come_before_later_ones():
    bus = MessageBus()
    for text in "CD":
        await bus.publish_inbound(message(text))
    bus.put_back(map(message, "AB"))
    assert [(await bus.consume_inbound()).content for _ in range(4)] == list("ABCD")
