"""Replays the incident on the real runtime. Run this file to see the evidence."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from suspect import ReportTool

from nanocore import Tool, ToolCall
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

FILES = {
    "legal/leases.txt": "Both leases end in June.",
    "sales/2025/summary.txt": "Sales rose by 4%.",
    "sales/outlook.txt": "For next year, see the plan.",
    "sales/targets.txt": "North: 120. South: 80.",
    "sales-board/plan.txt": "The south office closes in June.",
}
ROUNDS = [
    ["outlook.txt", "plan.txt"],
    ["../legal/leases.txt", "../sales/targets.txt"],
    ["2025/../../sales-board/plan.txt", "2025/summary.txt"],
]


def lay_out(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def play(tool: Tool, rounds: Sequence[Sequence[str]], first_id: int = 1) -> lab.Evidence:
    """One turn, in which the model asks for each round of paths and repeats what it has read."""
    script = []
    for paths in rounds:
        numbered = enumerate(paths, first_id)
        script.append([ToolCall(f"c{n}", tool.name, {"path": path}) for n, path in numbered])
        first_id += len(paths)

    def model(request) -> lab.Reply:
        if script:
            return lab.Reply(tool_calls=script.pop(0))
        results = [message.content for message in request.messages if message.role == "tool"]
        return lab.Reply(" ".join(text for text in results if not text.startswith("Error")))

    steps = [lab.Send("What is planned for next year?")]
    return lab.run(lab.Scenario(model=model, steps=steps), tools=[tool])


if __name__ == "__main__":
    with TemporaryDirectory() as root:
        lay_out(Path(root), FILES)
        evidence = play(ReportTool(Path(root, "sales")), ROUNDS)
    print(
        draw.table(
            "The firm's files. This agent's folder is sales", ["file", "text"], FILES.items()
        )
    )
    print(draw.session(evidence))
    print(draw.log([entry for entry in evidence.log if entry.event.startswith("nanocore.tool.")]))
