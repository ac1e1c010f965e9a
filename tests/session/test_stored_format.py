"""Files from release 1.0 open whole in every later one. Never rewrite those under data/."""

import shutil
from pathlib import Path

from nanocore.agent.goals import active_goal
from nanocore.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.manager import SessionManager


def test_a_version_1_session_and_checkpoint_open_whole(tmp_path):
    shutil.copytree(Path(__file__).parent / "data/version_1", tmp_path, dirs_exist_ok=True)
    session = SessionManager(tmp_path).get_or_create("lab:Ada")
    assert len(session.messages) == 9
    assert (session.summary, active_goal(session)) == ("The user is Ada.", "Send the forecast")
    assert session.history == [
        UserMessage("Weather?"),
        AssistantMessage("", (ToolCall("c1", "weather", {"city": "Tromsø"}),), "Look it up."),
        ToolMessage("12 °C", "c1", "weather"),
        AssistantMessage("It is 12 °C."),
        UserMessage("Mail it."),
    ]
    calls = ToolCall("c2", "long_task", {"goal": "Send the forecast"}), ToolCall("c3", "mail", {})
    assert Checkpoint(session).unsaved() == [
        AssistantMessage("", calls),
        ToolMessage("The goal is set.", "c2", "long_task"),
        ToolMessage(INTERRUPTED_RESULT, "c3", "mail"),
    ]
