// Draws frames. Every text goes in through textContent, so none of it is ever read as HTML.

import { ChatClient } from "./client.js";

const FRAMES_SHOWN = 500;
const FRAME_CHARS = 2000;
const NOTICES = {
  refused: "The token is missing or wrong. Open the address that nanocore gateway printed.",
  outdated: "The gateway speaks another version of the protocol. Reload this page.",
};

const $ = (id) => document.getElementById(id);

let growing = {}; // The elements that deltas and reasoning are being added to.
let drafts = []; // Streamed text that no reply has confirmed yet.
let unconfirmed = []; // What we sent that has not been echoed yet.
const tools = new Map(); // The rows of running calls, by id.
let asked; // The bubble of the latest message.
let turnBegins; // The first element of the latest turn, or of as much of it as we have seen.
let turnSeq = 0; // The envelope that began that turn.
let epoch;

// Why the transcript may differ from the session: we are "new" here, or there was a "gap".
let doubt = "new";

function add(parent, tag, className, text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

const show = (className, text) => add($("transcript"), "div", className, text);

function setStatus(status) {
  $("status").textContent = $("status").dataset.status = status;
  $("send").disabled = status !== "idle" && status !== "running";
  $("stop").hidden = status !== "running";
  if (status === "idle") closeTurn();
}

function closeTurn() {
  for (const id of tools.keys()) endTool(id, "no result seen");
  growing = {};
  drafts = [];
}

function endTool(id, outcome) {
  const badge = tools.get(id)?.lastChild;
  if (badge) badge.textContent = badge.dataset.outcome = outcome;
  tools.delete(id);
}

const isRunning = () => $("status").dataset.status === "running";

// Whether replay has shown every stored question. It shows more than a session keeps, so it stays.
function replayCovers({ messages, earlier }) {
  const questions = messages.filter(({ role }) => role === "user");
  for (const bubble of document.querySelectorAll(".user")) {
    if (bubble.textContent === questions[0]?.content) questions.shift();
  }
  return !earlier && !questions.length;
}

// Draws the session in place of the transcript. It lacks the running turn, so that is kept.
function rebuild({ messages: [...messages], earlier }) {
  const all = [...$("transcript").children];
  const live = isRunning() && turnBegins ? all.slice(all.indexOf(turnBegins)) : [];
  if (live[0]?.matches(".user") && messages.at(-1)?.role === "user") messages.pop();
  const running = [new Map(tools), growing, drafts];
  $("transcript").replaceChildren();
  if (earlier) show("notice", `${earlier} earlier messages are in the session file.`);
  messages.forEach(drawStored);
  $("transcript").append(...live);
  for (const [id, row] of running[0]) tools.set(id, row);
  [, growing, drafts] = running;
}

function drawStored({ role, content, reasoning_content, tool_calls = [], tool_call_id }) {
  if (role === "tool") return endTool(tool_call_id, /^Error: /.test(content) ? "failed" : "done");
  growing = {};
  if (reasoning_content) draw.reasoning({ content: reasoning_content });
  if (content) show(role, content);
  for (const call of tool_calls) draw.tool_started({ id: call.id, ...call.function });
}

// A message that waits to join a turn is only in the gateway's memory, and a crash loses it. So a
// tab notes what it has sent lately, in storage of its own, which outlasts a reload.
const noted = () => JSON.parse(sessionStorage.getItem(`sent ${chat}`) ?? "[]");
const note = (sent) => sessionStorage.setItem(`sent ${chat}`, JSON.stringify(sent));
const forgetBefore = (seq) => note(noted().filter((m) => m.epoch !== epoch || m.seq > seq));

// How often a message is among these texts. Messages in a row are stored as one, in paragraphs.
function times(message, texts) {
  const paragraphs = (text) => `\0${text.trim().replace(/\s*\n\n\s*/g, "\0\0")}\0`;
  return texts.map(paragraphs).join("").split(paragraphs(message)).length - 1;
}

// The third "ok" of a chat is stored only if the session has three.
function noteSent({ content, seq }) {
  const all = [...$("transcript").children];
  const since = all.slice(all.findLastIndex((element) => element.matches(".divider")) + 1);
  const said = since.filter((element) => element.matches(".user")).map((e) => e.textContent);
  if (!/^\/\w+/.test(content)) note([...noted(), { content, epoch, seq, nth: times(content, said) }]);
}

function giveBackTheLost({ messages }) {
  const stored = messages.filter(({ role }) => role === "user").map(({ content }) => content);
  const lost = noted().filter((m) => m.epoch !== epoch && times(m.content, stored) < m.nth);
  note(noted().filter((m) => m.epoch === epoch));
  if (lost.length) show("notice", "What the gateway had not stored is back in the box below.");
  giveBack(lost.map(({ content }) => content));
}

// A message that the gateway did not take goes back into the box. Sending it again could double it.
function giveBack(texts) {
  $("text").value = [...texts, $("text").value].filter(Boolean).join("\n\n");
}

const draw = {
  attached({ status, model }) {
    $("model").textContent = model;
    setStatus(status);
    giveBack(unconfirmed.splice(0));
    if (doubt) client.askForHistory();
  },
  gap() {
    closeTurn();
    [doubt, turnSeq] = ["gap", 0];
    turnBegins = show("gap");
  },
  history(session) {
    if (doubt === "gap" || (doubt && !replayCovers(session))) rebuild(session);
    giveBackTheLost(session);
    if (!isRunning()) doubt = null; // Otherwise we ask again, once the turn is stored.
  },
  error({ code, reason }) {
    const attaching = !client.attached;
    const what = attaching ? "the chat in this address" : "that";
    show("notice failed", code === "unreadable" ? reason : `The gateway refused ${what}: ${reason}.`);
    if (attaching) setStatus("refused");
    else if (code !== "unreadable") giveBack(unconfirmed.splice(0, 1));
  },
  message(echo) {
    asked = show("user", echo.content);
    // The echo differs from what we sent if the gateway has blanked a secret in it.
    const isOurs = echo.content === unconfirmed[0] || echo.content.includes("[redacted]");
    if (isOurs && unconfirmed.shift()) noteSent(echo);
  },
  turn_started({ seq }) {
    turnBegins = asked?.isConnected ? asked : turnBegins;
    forgetBefore(turnSeq); // What came during the last turn may have waited for this one.
    turnSeq = seq;
  },
  delta({ content }) {
    if (!growing.text) drafts.push((growing.text = show("assistant")));
    growing.text.append(content);
  },
  reasoning({ content }) {
    if (!growing.reasoning) {
      const fold = add($("transcript"), "details", "reasoning");
      add(fold, "summary", "", "Reasoning");
      growing.reasoning = add(fold, "div", "");
    }
    growing.reasoning.append(content);
  },
  stream_end() {
    growing = {};
  },
  tool_started({ id, name, arguments: given }) {
    const row = show("tool");
    add(row, "b", "", name);
    add(row, "code", "", given);
    add(row, "span", "", "running");
    tools.set(id, row);
    drafts = []; // What was said before a call is no part of the reply.
  },
  reply({ content, streamed, failed, seq }) {
    if (!streamed && !failed && asked?.textContent.trim().toLowerCase() === "/new") {
      asked = null;
      forgetBefore(seq);
      return show("divider", content);
    }
    // The reply is whole even if deltas fell into a gap, so it takes the place of its pieces.
    const pieces = streamed ? drafts.splice(0).filter((d) => content.includes(d.textContent)) : [];
    const bubble = pieces.pop() ?? show(failed ? "assistant failed" : "assistant");
    bubble.textContent = content;
    for (const piece of pieces) piece.remove();
  },
  model({ model }) {
    $("model").textContent = model;
  },
  status({ status }) {
    setStatus(status);
    if (client.attached && doubt && status === "idle") client.askForHistory();
  },
  tool_finished: ({ id, ok }) => endTool(id, ok ? "done" : "failed"),
  remark: ({ content }) => show("assistant", content),
  retry: ({ seconds, reason }) => show("notice", `Trying again in ${seconds} s: ${reason}`),
  goal: ({ status, objective }) => show("notice", `Goal ${status}: ${objective}`),
  turn_completed: ({ latency_ms: ms }) => ms === null || show("latency", `${ms} ms`),
};

function onFrame(frame) {
  epoch = frame.epoch ?? epoch;
  draw[frame.type]?.(frame); // A later gateway may send types that this page does not know.
  const { seq = "", type, ...rest } = frame;
  if (seq) for (const name of ["chat", "epoch"]) delete rest[name];
  const row = add($("frames"), "div", "");
  add(row, "span", "", seq);
  add(row, "b", "", type);
  add(row, "code", "", JSON.stringify(rest).slice(0, FRAME_CHARS));
  if ($("frames").childElementCount > FRAMES_SHOWN) $("frames").firstChild.remove();
}

function onLost(reason) {
  setStatus(reason);
  if (NOTICES[reason]) show("notice failed", NOTICES[reason]);
}

// Keep the newest in view, unless the reader has scrolled up. Returns a way back to the end.
function followEnd(box) {
  let [following, top] = [true, 0];
  box.onscroll = () => {
    if (box.scrollTop < top) following = false;
    if (box.scrollHeight - box.scrollTop - box.clientHeight < 20) following = true;
    top = box.scrollTop;
  };
  const scroll = () => following && requestAnimationFrame(() => box.scrollTo(0, box.scrollHeight));
  new MutationObserver(scroll).observe(box, { childList: true, subtree: true, attributes: true });
  new ResizeObserver(scroll).observe(box); // As when a phone's keyboard opens.
  return () => {
    following = true;
    scroll();
  };
}

// The token comes after the "#", which is sent to no server. It moves from the address bar to the
// browser's storage for this port, where a reload and a second tab find it.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) localStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
  return localStorage.getItem("token") ?? "";
}

const chat = new URLSearchParams(location.search).get("chat") || "main";
const client = new ChatClient({ chat, token: takeToken(), onFrame, onLost });

const toTheEnd = followEnd($("transcript"));

$("session").textContent = `websocket:${chat}`;
$("composer").onsubmit = (event) => {
  event.preventDefault();
  const content = $("text").value;
  if (!content.trim()) return;
  unconfirmed.push(content);
  client.say(content);
  $("text").value = "";
  toTheEnd();
};
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("stop").onclick = () => client.say("/stop");
$("show-frames").onchange = ({ target }) => ($("frames").hidden = !target.checked);
window.onhashchange = () => location.reload(); // A new token was pasted into this tab.
followEnd($("frames"));
