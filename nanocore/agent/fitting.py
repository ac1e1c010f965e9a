"""Makes a request smaller after the model has refused it as too long.

This changes only what the model is sent: the session keeps every message whole. Each step frees
much room at once, because every change to the start of a request loses the provider's cache.
"""

from dataclasses import dataclass
from pathlib import Path

from nanocore import log
from nanocore.messages import Message, SystemMessage, estimate_tokens
from nanocore.tools.oversize import shorten_message, shorten_text

SUMMARY_HEADING = "\n\nSummary of the conversation so far:\n"
OMITTED = "\n\n[The oldest messages and finished tool calls are omitted, to fit the context.]"


@dataclass
class Fitter:
    """Shrinks one run's messages in place. What the user said in this turn stays whole."""

    messages: list[Message]
    question: int  # The index of this turn's question. The history comes before it.
    workspace: Path | None
    keep: int = 200  # How much is left of a shortened text, as long as there is room for that.

    def shrink(self) -> bool:
        """Take one step towards a third of the size, and say whether there was one to take."""
        before, size = list(self.messages), estimate_tokens(self.messages)
        self._shorten_older(size - size // 3)
        if estimate_tokens(self.messages[index] for index in self._older()) > size // 3:
            self._omit_oldest()
        for last_resort in (self._halve_summary_or_last_result, self._omit_oldest):
            if self.messages == before:
                last_resort()
        if self.messages == before:
            kept, self.keep = self.keep, 0
            return kept > 0 and self.shrink()
        tokens, omitted = estimate_tokens(self.messages), len(before) - len(self.messages)
        report = f"Shortened the request from {size} to {tokens} tokens; {omitted} messages omitted"
        log.warn("nanocore.context.shortened", report, tokens=tokens, omitted=omitted)
        return True

    def _older(self) -> list[int]:
        """The index of all but the system prompt, this turn's user messages and the last one."""
        rest = enumerate(self.messages[1:-1], start=1)
        return [index for index, m in rest if index < self.question or m.role != "user"]

    def _shorten_older(self, tokens: int) -> None:
        """Free this many tokens, oldest first. Results go first, as they can be read again."""
        for index in sorted(self._older(), key=lambda i: self.messages[i].role != "tool"):
            if tokens > 0:
                whole = self.messages[index]
                self.messages[index] = shorten_message(whole, self.keep, self.workspace)
                tokens -= estimate_tokens([whole]) - estimate_tokens([self.messages[index]])

    def _halve_summary_or_last_result(self) -> None:
        """Whichever is longer."""
        prompt, _, summary = self.messages[0].content.partition(SUMMARY_HEADING)
        last = self.messages[-1]
        half_result, half_summary = (max(len(t) // 2, self.keep) for t in (last.content, summary))
        if last.role == "tool" and len(last.content) > len(summary):
            self.messages[-1] = shorten_message(last, half_result, self.workspace)
        if summary and self.messages[0].role == "system" and self.messages[-1] == last:
            summary = shorten_text(summary, half_summary)
            self.messages[0] = SystemMessage(prompt + SUMMARY_HEADING + summary)

    def _omit_oldest(self) -> None:
        """Leave out half the history's turns or, if there are none, half of this turn's rounds."""
        roles = [message.role for message in self.messages]
        turns = [i for i, role in enumerate(roles[: self.question + 1]) if role == "user" and i > 1]
        rounds = [i for i, role in enumerate(roles) if role == "assistant"][1:]
        if (cuts := turns or rounds) and roles[0] == "system":
            gone = {index for index in self._older() if index < cuts[(len(cuts) - 1) // 2]}
            self.question -= sum(index < self.question for index in gone)
            self.messages[:] = [m for index, m in enumerate(self.messages) if index not in gone]
            prompt, heading, summary = self.messages[0].content.partition(SUMMARY_HEADING)
            prompt = prompt.removesuffix(OMITTED) + OMITTED
            self.messages[0] = SystemMessage(prompt + heading + summary)
