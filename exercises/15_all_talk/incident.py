"""Runs the chat of the complaint on the suspect. Run this file to see the evidence."""

import json
from collections.abc import Mapping, Sequence

import servers
import suspect

from nanocore import ToolCall
from nanocore.providers.fragments import MergeFragments
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

TOOLS = ["light", "heat", "lock"]


def chat(
    habits: servers.Habits,
    script: Mapping[str, Sequence[ToolCall]],
    merge: MergeFragments = suspect.merge_fragments,
) -> tuple[list[list[dict]], lab.Evidence]:
    """Send each message of the script, and return the wire and the lab's evidence."""
    server = servers.Server(habits, list(script.values()))
    provider = OpenAICompatibleProvider(
        "http://model.invalid/v1", merge_fragments=merge, transport=server
    )
    scenario = lab.Scenario(
        tools=[lab.ScriptedTool(name, "Switched on.") for name in TOOLS],
        steps=[lab.Send(text) for text in script],
        streaming=True,
    )
    return server.wire, lab.run(scenario, provider=provider)


if __name__ == "__main__":
    script = {
        "Light the hall.": [ToolCall("c1", "light", {"room": "hall"})],
        "Get the study ready.": [
            ToolCall("c2", "light", {"room": "study"}),
            ToolCall("c3", "heat", {"room": "study"}),
        ],
    }
    for name, habits in (("old", servers.OLD), ("new", servers.NEW)):
        wire, evidence = chat(habits, script)
        rows = [
            (t.ctx.msg.content, t.replies[0], t.ctx.stop_reason, t.ctx.tools_used)
            for t in evidence.turns
        ]
        print(draw.table(f"The {name} server", ["message", "reply", "ended", "tools used"], rows))
        rows = [
            (n, json.dumps(event["choices"][0]["delta"])) for n, event in enumerate(wire[2][:-1])
        ]
        print(draw.table(f"wire[2] from the {name} server", ["event", "choices[0].delta"], rows))
    print(draw.session(evidence, title="The session file with the new server"))
