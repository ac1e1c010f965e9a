// The client's half of the protocol: stay attached to one chat, and lose nothing unawares.

const PROTOCOL = 1;
const FIRST_WAIT_MS = 100;
const LONGEST_WAIT_MS = 2000;

export class ChatClient {
  #place = {}; // The epoch, and the number of the last envelope seen in it.
  #wait = FIRST_WAIT_MS;
  #socket;
  attached = false; // Until then, envelopes are replay.

  // `onLost` gets "reconnecting", or a reason to give up: "refused" or "outdated".
  constructor({ chat, token, onFrame, onLost }) {
    Object.assign(this, { chat, onFrame, onLost, query: new URLSearchParams({ token }) });
    this.#connect();
  }

  say(content) {
    this.#send({ type: "message", content });
  }

  askForHistory() {
    this.#send({ type: "history" });
  }

  #send(frame) {
    this.#socket.send(JSON.stringify(frame));
  }

  #connect() {
    this.#socket = new WebSocket(`ws://${location.host}/ws?${this.query}`);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => this.#reconnect();
  }

  #receive(frame) {
    if (frame.type === "hello") {
      if (frame.protocol !== PROTOCOL) return this.onLost("outdated");
      this.#wait = FIRST_WAIT_MS;
      this.#send({ type: "attach", chat: this.chat, ...this.#place });
    } else if (frame.epoch) {
      this.#place = { epoch: frame.epoch, after: frame.seq ?? frame.after };
    }
    if (frame.type === "attached") this.attached = true;
    this.onFrame(frame);
  }

  async #reconnect() {
    this.attached = false;
    this.onLost("reconnecting");
    const answer = await fetch(`/auth?${this.query}`).catch(() => null);
    if (answer?.status === 401) return this.onLost("refused");
    setTimeout(() => this.#connect(), this.#wait);
    this.#wait = Math.min(this.#wait * 2, LONGEST_WAIT_MS);
  }
}
