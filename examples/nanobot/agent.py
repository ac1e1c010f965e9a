"""nanobot's own command line. It needs no adapter, except to be kept off the network.

nanocore audit -- python agent.py agent -c {config} -w {workspace} -s {session} -m {message}
"""

from types import SimpleNamespace

import tiktoken
from nanobot.cli.commands import app

# tiktoken would download a vocabulary. Take four characters for a token instead.
tiktoken.get_encoding = lambda name: SimpleNamespace(
    encode=lambda text: [text[at : at + 4] for at in range(0, len(text), 4)], decode="".join
)
app()
