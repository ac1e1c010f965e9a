import asyncio
import logging

import httpx
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from nanocore.channels.access import is_local
from nanocore.channels.chat import Limits
from nanocore.channels.frames import MAX_FRAME_BYTES
from nanocore.channels.hub import Hub
from nanocore.cli.runtime.gateway import stored_token
from nanocore.errors import NanocoreError
from tests.channels.parts import (
    CALL,
    TOKEN,
    Held,
    dial,
    echo,
    gateway,
    joined,
    make_agent,
    read_until,
    say,
    types,
)


@pytest.fixture
async def port(tmp_path):
    async with gateway(make_agent(tmp_path, echo)) as port:
        yield port


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"token": ""}, 401),
        ({"token": TOKEN[:-1]}, 401),
        ({"token": "%C3%A9%FF"}, 401),
        ({"origin": "https://example.com"}, 403),
    ],
)
async def test_a_wrong_token_or_a_foreign_origin_is_refused(port, options, status):
    with pytest.raises(InvalidStatus) as refusal:
        await dial(port, **options)
    assert refusal.value.response.status_code == status


@pytest.mark.parametrize(
    ("hosts", "origins", "local"),
    [
        (["127.0.0.1:80"], [], True),
        (["LOCALHOST:80"], ["http://localhost:80"], True),
        (["localhost:80"], ["http://localhost:81"], False),
        (["localhost:80"], ["null"], False),
        (["localhost.example.com"], ["http://localhost.example.com"], False),
        (["localhost", "example.com"], [], False),
        ([], [], False),
    ],
)
def test_only_our_own_host_and_origin_are_local(hosts, origins, local):
    assert is_local(hosts, origins) is local


async def test_http_gives_the_page_and_nothing_else(port):
    base = f"http://127.0.0.1:{port}"
    async with httpx.AsyncClient(base_url=base, trust_env=False, verify=False) as http:
        page = await http.get("/")
        assert (await http.get("/", headers={"Host": "example.com"})).status_code == 403
        assert (await http.get("/hub.py")).status_code == 404
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")


async def test_the_library_logs_no_token(port, caplog):
    caplog.set_level(logging.DEBUG)
    async with joined(port, logger=logging.Logger("client")):
        assert TOKEN not in caplog.text


async def test_a_connection_outlives_bad_frames_and_half_an_emoji(port):
    async with joined(port) as socket:
        for data, code in [(b"\xff", "malformed"), (say("x" * 8 * MAX_FRAME_BYTES), "too_large")]:
            await socket.send(data)
            assert (await read_until(socket, "error"))[-1]["code"] == code
        for content in ("\ud83d", "and on"):
            await socket.send(say(content))
            assert (await read_until(socket, "idle"))[-3]["content"] == f"You said {content}"


async def test_many_sessions_lose_and_misroute_nothing(port):
    async def converse(chat):
        async with joined(port, chat) as socket:
            await socket.send(say(chat))
            frames = await read_until(socket, "idle")
        assert [(f["chat"], f["seq"]) for f in frames] == [(chat, n) for n in range(1, 10)]
        assert frames[-3]["content"] == f"You said {chat}"

    await asyncio.gather(*(converse(f"chat-{number}") for number in range(40)))


async def test_a_client_that_stops_reading_is_dropped_and_stalls_nobody(tmp_path):
    hub = Hub(Limits(backlog_bytes=500_000))
    async with gateway(make_agent(tmp_path, echo), hub) as port, joined(port) as slow:
        (stalled,) = hub.chats["a"].clients
        slow.transport.pause_reading()
        async with joined(port) as quick:
            for _ in range(1000):  # The system's own buffers fill first.
                hub.publish("a", {"type": "delta", "content": "x" * 200_000})
                await read_until(quick, "delta")
                if stalled.dropped:
                    break
        slow.transport.resume_reading()
        with pytest.raises(ConnectionClosedError):
            await read_until(slow, "idle")


async def test_a_shutdown_tells_clients_that_their_turn_is_over(tmp_path):
    async with gateway(make_agent(tmp_path, [CALL], Held())) as port:
        socket = await dial(port)
        await socket.send('{"type": "attach", "chat": "a"}')
        await socket.send(say("Look"))
        await read_until(socket, "tool_started")
    assert types(await read_until(socket, "idle")) == ["idle"]
    await socket.wait_closed()
    assert socket.close_code == 1001


def test_a_stored_token_lasts_and_survives_an_editor(tmp_path):
    token = stored_token(path := tmp_path / "new" / "token")
    assert stored_token(path) == token != stored_token(tmp_path / "other")
    path.write_text(f"{token} \r\n", encoding="utf-8-sig")
    assert stored_token(path) == token
    path.write_text("", encoding="utf-8")
    with pytest.raises(NanocoreError, match="delete the file"):
        stored_token(path)
