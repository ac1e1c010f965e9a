"""Text from users, models and files must not be able to steer a terminal."""

import re

from nanocore.security.secrets import redact

# Control characters other than tab and newline, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out each character that a terminal would obey or fail to encode, and blank keys."""
    text = redact(text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
