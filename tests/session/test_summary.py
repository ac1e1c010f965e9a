"""Which messages a summary stands for, whatever has happened to the lines above it."""

import pytest

from nanocore.messages import AssistantMessage, UserMessage, estimate_tokens
from nanocore.session.manager import SessionManager

CHAT = [kind(f"{n}") for n in range(4) for kind in (UserMessage, AssistantMessage)]


def history_after(workspace, edit):
    sessions = SessionManager(workspace)
    sessions.save(session := sessions.get_or_create("a"), CHAT)
    sessions.save_metadata(session, {"summary": "S."}, 4)
    sessions.save_metadata(session, {"other": 1})
    session.path.write_bytes(b"".join(edit(session.path.read_bytes().splitlines(keepends=True))))
    session = SessionManager(workspace).get_or_create("a")
    assert session.history_tokens == estimate_tokens(session.history)
    return session.history


@pytest.mark.parametrize("ending", [b"\n", b""], ids=["torn", "run into the next"])
@pytest.mark.parametrize("line", range(4))
def test_a_torn_line_under_a_summary_costs_no_later_message(tmp_path, line, ending):
    def tear(lines):
        return [*lines[:line], lines[line][:20] + ending, *lines[line + 1 :]]

    assert history_after(tmp_path, tear) == CHAT[4:]


def test_nor_does_it_in_a_file_that_counts_from_the_top(tmp_path):
    def older(lines):
        lines[2] = lines[2][:20] + b"\n"
        return [line.replace(b', "kept": 4', b"") for line in lines]

    assert history_after(tmp_path, older) == CHAT[4:]
