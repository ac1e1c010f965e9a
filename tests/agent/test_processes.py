"""Real processes: killed at random moments, and two at once on one session.

For more kills, and to see where they fell:
NANOCORE_KILLS=200 pytest -s tests/agent/test_processes.py
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from nanocore.agent.loop import AgentLoop
from nanocore.pairing import find_faults
from nanocore.providers.fake import FakeProvider
from nanocore.session.manager import SessionManager
from tests.agent import worker

KILLS = int(os.environ.get("NANOCORE_KILLS", "4"))


def start(workspace, name, turns):
    command = [sys.executable, worker.__file__, workspace, name, str(turns)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"{}\n"
    return process


def read_until(process, event):
    entries = [json.loads(process.stdout.readline())]
    while entries[-1]["event"] != event:
        entries.append(json.loads(process.stdout.readline()))
    return entries


def kill_in_a_turn(workspace, share):
    """Time one turn, and kill the process that share of the way into the next. Return its log."""
    with start(workspace, "q", 10_000) as process:
        try:
            process.stdin.close()
            entries = read_until(process, "nanocore.turn.finished")
            entries += read_until(process, "nanocore.turn.finished")
            seconds = share * entries[-1]["duration_ms"] / 1000
            entries += read_until(process, "nanocore.turn.started")
            time.sleep(seconds)
        finally:
            process.kill()
        return entries + [json.loads(line) for line in process.stdout if line.endswith(b"\n")]


def moment(entries):
    began = max(i for i, entry in enumerate(entries) if entry["event"] == "nanocore.turn.started")
    turn = Counter(entry["event"] for entry in entries[began:])
    state = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND", "between turns"]
    name = state[turn["nanocore.state.finished"]]
    return f"RUN, {turn['nanocore.tool.finished']} results" if name == "RUN" else name


async def test_a_killed_process_loses_nothing_that_it_had_stored(tmp_path):
    chance, moments = random.Random(0), Counter()
    while moments.total() - moments["between turns"] < KILLS:  # Only kills inside a turn count.
        assert moments.total() < 20 * KILLS, "the kills keep missing the turns"
        workspace = tmp_path / str(moments.total())
        entries = kill_in_a_turn(workspace, chance.random())
        moments[moment(entries)] += 1

        agent = AgentLoop(FakeProvider(["Still here."]), workspace)
        assert (await agent.process_direct("Hello?")).content == "Still here."  # So it was valid.
        messages = agent.sessions.get_or_create("cli:direct").messages
        assert find_faults(messages) == []
        kept = Counter(m.content for m in messages if m.content.startswith("q."))
        assert set(kept.values()) == {1}
        owed = {e["result"] for e in entries if e["event"] == "nanocore.tool.finished"}
        owed |= {e["content"] for e in entries if e["event"] == "nanocore.message.stored"}
        assert owed - {""} <= set(kept)
    print(sorted(moments.items()))


def test_two_processes_on_one_session_lose_no_turn(tmp_path):
    with start(tmp_path, "a", 15) as one, start(tmp_path, "b", 15) as other:
        one.stdin.close()
        other.stdin.close()
        # Both pipes must be emptied at once, or the process with the lock could stall on its own.
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda process: process.stdout.read(), (one, other)))
    messages = SessionManager(tmp_path).get_or_create("cli:direct").messages
    length = 2 + 3 * worker.ROUNDS
    turns = [messages[at : at + length] for at in range(0, len(messages), length)]
    asked = [f"{name}.{number}" for name in "ab" for number in range(15)]
    assert sorted(turn[0].content for turn in turns) == sorted(asked)
    for turn in turns:
        assert {m.content.split()[0] for m in turn if m.content} == {turn[0].content}
        assert turn[-1].content.endswith("answer")
