"""Providers' HTTP formats, to and from our messages. Nothing here touches a socket.

answer = await respond(chat, request_bytes, stage.model)
"""
