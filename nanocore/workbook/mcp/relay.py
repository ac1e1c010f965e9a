"""A program that runs a stdio server: `python relay.py LIMIT COMMAND...`.

The SDK keeps a line in memory however long it gets, and leaves a server's children alive if the
server ends by itself. This stands between the two, and ends both faults.
"""

import os
import signal
import subprocess
import sys
import threading
from typing import IO


def pass_on(output: IO[bytes], limit: int, server: "subprocess.Popen[bytes]") -> None:
    while 0 < len(line := output.readline(limit + 1)) <= limit:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    if line:
        print(f"nanocore: an MCP server sent over {limit:,} bytes in one line", file=sys.stderr)
        server.kill()


if __name__ == "__main__":
    server = subprocess.Popen(sys.argv[2:], stdin=sys.stdin, stdout=subprocess.PIPE)
    relay = threading.Thread(target=pass_on, args=(server.stdout, int(sys.argv[1]), server))
    relay.start()
    server.wait()
    relay.join(0.5)  # A child of the server may be holding the pipe open.
    if sys.platform != "win32":  # There, the SDK ends the children.
        os.killpg(os.getpid(), signal.SIGKILL)  # The SDK made us the leader of a new group.
    os._exit(0)
