import pytest

from tests.audit.properties.chat import Chat


@pytest.fixture
def chat():
    """Its first message has been sent."""
    chat = Chat()
    chat.user()
    return chat
