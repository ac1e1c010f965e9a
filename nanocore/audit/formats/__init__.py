"""Providers' HTTP formats, to and from our messages. Nothing here touches a socket.

served = formats()
answer = await respond(format_at(path, served), request_bytes, stage.model)
"""
