"""Keeps a journal of what happened, and works everything out from that."""

from itertools import takewhile

LINES = {"message": ("user", "content"), "reply": ("agent", "content"), "gap": ("gap", "reason")}


class ChatClient:
    def __init__(self, chat, send):
        self.chat, self.send = chat, send
        self.journal, self.typed = [], []

    def of(self, *types):
        return [entry for entry in self.journal if entry["type"] in types]

    @property
    def transcript(self):
        return [[LINES[f["type"]][0], f[LINES[f["type"]][1]]] for f in self.of(*LINES)]

    @property
    def draft(self):
        frames = self.of("delta", "stream_end", "gap", "status")
        frames = [f for f in frames if f.get("status") != "running"]
        latest = list(takewhile(lambda f: f["type"] == "delta", reversed(frames)))
        return "".join(f["content"] for f in reversed(latest))

    @property
    def status(self):
        turns = self.of("lost", "attached")
        if not turns or turns[-1]["type"] == "lost":
            return "offline"
        return self.of("attached", "status")[-1]["status"]

    @property
    def unconfirmed(self):
        texts = []
        for entry in self.of("sent", "message"):
            if entry["type"] == "sent":
                texts.append(entry["content"])
            elif entry["content"] in texts:
                texts.remove(entry["content"])
        return texts

    def receive(self, frame):
        self.journal.append(frame)
        if frame["type"] == "hello":
            last = next((f for f in reversed(self.journal) if "epoch" in f), {})
            after = last.get("after") or last.get("seq") or 0
            place = {"epoch": last.get("epoch"), "after": after}
            self.send({"type": "attach", "chat": self.chat} | place)
        self.flush()

    def connection_lost(self):
        self.journal.append({"type": "lost"})

    def say(self, text):
        self.typed.append(text)
        self.flush()

    def flush(self):
        if self.status != "offline":
            for text in self.typed[len(self.of("sent")) :]:
                self.journal.append({"type": "sent", "content": text})
                self.send({"type": "message", "content": text})
