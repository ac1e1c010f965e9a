"""A day at the office, on the real runtime. Run this file to see the evidence from Monday."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from suspect import Meter

from nanocore import AgentLoop, FakeProvider, LLMRequest, Usage, UserMessage, log
from nanocore.providers.retry import chat_with_retry
from nanocore.workbook import lab
from nanocore.workbook.lab import draw


@dataclass(frozen=True)
class Job:
    """One request to the model: a chat's turn, or with no session a piece of housekeeping."""

    session: str | None
    text: str  # No two jobs of a day have the same.
    at: float
    seconds: float
    tokens: int


MONDAY = [
    Job("office:sales", "Draft a greeting.", at=0, seconds=1, tokens=120),
    Job(None, "Tidy the archive.", at=2, seconds=1, tokens=300),
    Job("office:legal", "Read this contract.", at=4, seconds=5, tokens=9000),
    Job("office:design", "What is teal in hex?", at=8, seconds=2, tokens=40),
    Job("office:support", "Again: teal in hex?", at=60, seconds=2, tokens=40),
]


def run_day(jobs: Sequence[Job], meter: Meter, logger: log.Logger | None = None) -> lab.Evidence:
    """Do each job at its time. Entries go to the meter, or to a `logger` that stands before it."""

    def model(request: LLMRequest) -> lab.Reply:
        job = next(job for job in jobs if job.text == request.messages[-1].content)
        return lab.Reply("Done.", seconds=job.seconds, usage=Usage(job.tokens - 5, 5))

    async def do(job: Job, agent: AgentLoop) -> None:
        await asyncio.sleep(job.at)
        if job.session:
            with meter.billing(job.session):
                await agent.process_direct(job.text, job.session)
        else:
            with agent._logging():
                request = LLMRequest(agent.model, (UserMessage(job.text),))
                await chat_with_retry(FakeProvider(model), request)

    day = lab.Do(lambda agent: asyncio.gather(*(do(job, agent) for job in jobs)))
    return lab.run(lab.Scenario(model=model, steps=[day]), logger=logger or meter)


if __name__ == "__main__":
    meter = Meter()
    evidence = run_day(MONDAY, meter)
    shown = ("nanocore.turn.started", "billing.charged")
    print(draw.bars("Monday's bills", meter.bills, "tokens"))
    print(draw.timeline(evidence, lanes=["model"]))
    print(draw.log([entry for entry in evidence.log if entry.event in shown], "From the log"))
