"""A goal keeps a turn going: while one is active, an answer earns the model a reminder."""

from nanocore.agent.turn_scope import current_turn
from nanocore.bus.runtime_events import GoalStatus, RuntimeEventPublisher
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session
from nanocore.tools.base import Tool, ToolError, taking
from nanocore.tools.oversize import shorten_text

REMINDER_CHARS = 1_000  # A goal outlives every summary, so it must never fill the context.


def active_goal(session: Session) -> str | None:
    match session.metadata.get("goal_state"):
        case {"status": "active", "objective": str(objective)}:
            return objective
    return None


def goal_reminder(session: Session) -> str | None:
    if goal := active_goal(session):
        goal = shorten_text(goal, REMINDER_CHARS)
        return f"[Your goal is still open: {goal}. Work on, or call complete_goal.]"
    return None


class _GoalTool(Tool):
    def __init__(self, sessions: SessionManager, publisher: RuntimeEventPublisher) -> None:
        self._sessions = sessions
        self._publisher = publisher

    @property
    def _session(self) -> Session:
        # One tool object serves every chat, so it must not remember a session.
        return current_turn.get().restored_session

    async def _change(self, status: GoalStatus, objective: str, **more: str) -> None:
        goal = {"status": status, "objective": objective, **more}
        self._sessions.save_metadata(self._session, {"goal_state": goal})
        await self._publisher.goal_changed(self._session.key, status, objective)


class SetGoalTool(_GoalTool):
    name = "long_task"
    description = "Set a goal that takes several steps. You will be reminded until it is complete."
    parameters = taking("goal", goal={"type": "string", "minLength": 1})

    async def execute(self, goal: str) -> str:
        if active_goal(self._session):
            raise ToolError("a goal is already active; complete it first")
        await self._change("active", goal)
        return "The goal is set."


class CompleteGoalTool(_GoalTool):
    name = "complete_goal"
    description = "Close the active goal, saying what was done or why it was given up."
    parameters = taking(recap={"type": "string"})

    async def execute(self, recap: str = "") -> str:
        if not (goal := active_goal(self._session)):
            raise ToolError("there is no active goal")
        await self._change("completed", goal, recap=recap)
        return "The goal is complete."


def goal_tools(sessions: SessionManager, publisher: RuntimeEventPublisher) -> list[Tool]:
    return [SetGoalTool(sessions, publisher), CompleteGoalTool(sessions, publisher)]
