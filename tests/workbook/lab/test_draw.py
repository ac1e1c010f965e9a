"""In every view, what users and models wrote stays text."""

import pytest

from nanocore.messages import ToolCall
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

ODD = "<i>[/b]\x1b\ud83d"

VIEWS = {
    "overview": draw.overview,
    "context": lambda evidence: draw.context(evidence.turns[0]),
    "messages": lambda evidence: draw.messages(evidence.turns[0].requests[1].messages),
    "checkpoint": lambda evidence: draw.checkpoint(evidence.crashes[0]),
    "log": lambda evidence: draw.log(evidence.log),
    "table": lambda _: draw.side_by_side(draw.table(ODD, [ODD], [[ODD]])),
    "bars": lambda _: draw.bars(ODD, {ODD: 1}, ODD),
}


@pytest.fixture(scope="module")
def evidence():
    model = [lab.Reply(ODD, [ToolCall(ODD, ODD, {ODD: ODD})], reasoning=ODD), ODD]
    steps = [lab.Hold("state:SAVE"), lab.Send(ODD, ODD), lab.Crash()]
    return lab.run(lab.Scenario(tools=[lab.ScriptedTool(ODD, ODD)], model=model, steps=steps))


@pytest.mark.parametrize("name", VIEWS)
def test_markup_and_control_characters_are_shown_and_not_obeyed(evidence, name):
    view = VIEWS[name](evidence)
    html, text = view._repr_html_(), str(view)
    assert "&lt;i&gt;[/b]" in html
    assert "<i>[/b]" in text
    assert "<i>" not in html
    assert not {"\x1b", "\ud83d"} & set(html + text)


def test_a_view_needs_nothing_that_an_untrusted_notebook_drops(evidence):
    html = evidence._repr_html_() + draw.source(lab.run)._repr_html_()
    assert [part for part in ("<style", "<script", "<svg", "var(--") if part in html] == []
