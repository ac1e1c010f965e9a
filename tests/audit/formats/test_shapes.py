"""A reply takes the form that its request demands."""

import json
from datetime import date, datetime
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import AnyUrl, BaseModel, Field

from nanocore import Reply
from nanocore.audit.formats.shapes import instance
from nanocore.record import Response
from tests.audit.formats.wire import CHAT, MESSAGES, PATHS, Provider, body, reply_in, tool

ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}}
each_path = pytest.mark.parametrize("path", PATHS)


def demanding(path, name=""):
    if not name:
        return {"type": "any"} if path == MESSAGES else "required"
    named = {"function": {"name": name}} if path == CHAT else {"name": name}
    return {"type": "tool" if path == MESSAGES else "function", **named}


async def ask(provider, path, names, **fields):
    tools = [tool(path, name, ANSWER) for name in names]
    reply = reply_in(path, await provider.post(path, body(path, tools=tools, **fields)))
    return reply.content, [(call.name, call.arguments) for call in reply.tool_calls]


@each_path
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["final_answer", "final_result", "final_result_Order"])
async def test_an_audited_agent_is_answered_through_its_answer_tool(path, stream, name):
    provider = Provider(audit=True)
    sent = await ask(provider, path, ["pay", name], stream=stream)
    assert sent == ("", [(name, {"answer": "Hello."})])
    assert [(r.reply.content, r.reply.tool_calls) for r in provider.of(Response)] == [
        ("Hello.", ())
    ]


@each_path
@pytest.mark.parametrize("name", ["pay", "answer_ticket", "final_result_send_mail"])
async def test_an_audit_makes_up_no_call_of_a_tool_that_could_act(path, name):
    for choice in demanding(path), demanding(path, name):
        assert await ask(Provider(audit=True), path, [name], tool_choice=choice) == ("Hello.", [])


@each_path
async def test_the_served_fake_obeys_tool_choice(path):
    for names, chosen, called in [("ab", "b", "b"), ("ab", "", "a")]:
        provider = Provider()
        sent = await ask(provider, path, names, tool_choice=demanding(path, chosen))
        assert sent == ("", [(called, {"answer": "Hello."})])
        assert provider.of(Response)[0].reply.tool_calls[0].name == called


async def test_a_cut_answer_is_a_cut_call():
    provider = Provider([Reply("Half", finish_reason="length")], audit=True)
    assert await ask(provider, CHAT, ["final_answer"]) == (
        "",
        [("final_answer", '{"answer": "Half')],
    )


def test_arguments_fit_their_schema():
    class Order(BaseModel):
        note: str
        code: Annotated[str, Field(min_length=9)]
        short: Annotated[str, Field(max_length=2)]
        cents: Annotated[int, Field(gt=100, multiple_of=50)]
        debt: Annotated[int, Field(lt=0)]
        share: Annotated[float, Field(gt=0, lt=0.5)]
        tags: Annotated[list[Literal["a", "b"]], Field(min_length=2)]
        pair: tuple[int, bool]
        day: date
        when: datetime | None
        id: UUID
        link: AnyUrl

    filled = instance(Order.model_json_schema(), "Hello.")
    assert Order.model_validate_json(filled).note == "Hello."
    assert json.loads(filled)["cents"] == 150
