import string
import uuid

import pytest


def find_evidence(evidence):
    first_to_use = {}
    for turn in evidence.turns:
        key = turn.ctx.session_key
        owner = first_to_use.setdefault(evidence.disk.session_files[key], key)
        if owner != key:
            return {"owner": owner, "turn": turn.number}
    return None


@pytest.mark.parametrize(
    ("one", "other"), [("a:b", "a_b"), ("WEB:1", "web:1"), ("k" * 299, "k" * 300)]
)
def test_apart(stem, one, other):
    assert stem(one).casefold() != stem(other).casefold()


def made_of(text, alphabet):
    return 1 <= len(text) <= 20 and set(text) <= set(alphabet)


def file_stem(key):
    channel, _, chat = key.partition(":")
    if made_of(channel, string.ascii_lowercase) and made_of(chat, string.digits):
        return f"{channel}_{chat}"
    return str(uuid.uuid5(uuid.NAMESPACE_URL, key))
