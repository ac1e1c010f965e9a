"""A mailbox and a condition in place of futures, and numbered names in place of hashed ones."""

import asyncio
import re

from nanocore import Tool, ToolError


async def connect(server, pipe, timeout):
    mail, news, sent = {}, asyncio.Condition(), []

    def post(message):
        pipe.send(dict(message, jsonrpc="2.0"))

    async def sort_mail():
        while "closed" not in mail:
            match await pipe.receive():
                case None:
                    mail["closed"] = True
                case {"method": "ping", "id": theirs}:
                    post({"id": theirs, "result": {}})
                case {"id": ours} as response:
                    mail[ours] = response
            async with news:
                news.notify_all()

    async def ask(method, **params):
        sent.append(id := f"r{len(sent)}")
        post({"id": id, "method": method, "params": params})
        try:
            async with asyncio.timeout(timeout), news:
                await news.wait_for(lambda: id in mail or "closed" in mail)
        except TimeoutError:
            post({"method": "notifications/cancelled", "params": {"requestId": id}})
        if "result" not in mail.get(id, {}):
            raise ToolError(str(mail.get(id, "no answer")))
        return mail.pop(id)["result"]

    def make(listed, our_name):
        class Remote(Tool):
            name, description = our_name, listed.get("description") or ""
            parameters, reader = listed["inputSchema"], task

            async def execute(self, **arguments):
                result = await ask("tools/call", name=listed["name"], arguments=arguments)
                said = "\n".join(part["text"] for part in result["content"] if "text" in part)
                if result.get("isError"):
                    raise ToolError(said)
                return said

        return Remote()

    task = asyncio.create_task(sort_mail())
    try:
        await ask("initialize", protocolVersion="2025-11-25")
        post({"method": "notifications/initialized"})
        pages = [await ask("tools/list")]
        while (cursor := pages[-1].get("nextCursor")) not in [
            None,
            *(page["nextCursor"] for page in pages[:-1]),
        ]:
            pages.append(await ask("tools/list", cursor=cursor))
    except ToolError:
        return []
    found = {f"mcp_{server}_{tool['name']}": tool for page in pages for tool in page["tools"]}
    return [
        make(found[name], name if re.fullmatch(r"(?a)[\w-]{1,64}", name) else f"tool_{number}")
        for number, name in enumerate(sorted(found))
    ]
