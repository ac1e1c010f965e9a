"""smolagents' ToolCallingAgent, with plain functions as tools. It answers through `final_answer`.

nanocore audit --tool refund -- python agent.py {message}
"""

import json
import os
import sys
from urllib.request import urlopen

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}  # Before the import.

from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool


@tool
def refund(order: str, amount: int) -> str:
    """Pay an amount back for an order.

    Args:
        order: The order's number.
        amount: How much to pay.
    """
    if url := os.environ.get("NANOCORE_EFFECT_URL"):  # In place of the real payment.
        report = {"name": "refund", "arguments": {"order": order, "amount": amount}}
        urlopen(url, json.dumps(report).encode())
    return f"Refunded {amount} for order {order}."


model = OpenAIModel("fake")
agent = ToolCallingAgent([refund], model, stream_outputs=True, verbosity_level=LogLevel.OFF)
print(agent.run(sys.argv[1]))
