// Draws frames. Every text goes in through textContent, so none of it is ever read as HTML.

import { ChatClient } from "./client.js";

const FRAMES_SHOWN = 500;
const NOTICES = {
  epoch: "The gateway restarted or forgot this chat, so something may be missing here.",
  window: "Some of this chat is too old to replay. Its messages are in the session file.",
  refused: "The token is missing or wrong. Open the address that nanocore gateway printed.",
  outdated: "The gateway speaks another version of the protocol. Reload this page.",
};

const $ = (id) => document.getElementById(id);

let growing = {}; // The elements that deltas and reasoning are being added to.
let drafts = []; // Streamed text that no reply has confirmed yet.
let unconfirmed = []; // What we sent that has not been echoed yet.
const tools = new Map(); // The rows of running calls, by id.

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

// A message that the gateway did not take goes back into the box. Sending it again could double it.
function giveBack(texts) {
  $("text").value = [...texts, $("text").value].filter(Boolean).join("\n\n");
}

const draw = {
  attached({ status, model }) {
    $("model").textContent = model;
    setStatus(status);
    giveBack(unconfirmed.splice(0));
  },
  gap({ reason }) {
    if (reason === "epoch") closeTurn();
    growing = {};
    show("notice", NOTICES[reason]);
  },
  error({ reason }) {
    show("notice failed", `The gateway refused that: ${reason}.`);
    giveBack(unconfirmed.splice(0, 1));
  },
  message({ content }) {
    // The echo differs from what we sent if the gateway has blanked a secret in it.
    if (content === unconfirmed[0] || content.includes("[redacted]")) unconfirmed.shift();
    show("user", content);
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
  reply({ content, streamed, failed }) {
    // The reply is whole even if deltas fell into a gap, so it takes the place of its pieces.
    const pieces = streamed ? drafts.splice(0).filter((d) => content.includes(d.textContent)) : [];
    const bubble = pieces.pop() ?? show(failed ? "assistant failed" : "assistant");
    bubble.textContent = content;
    for (const piece of pieces) piece.remove();
  },
  model({ model }) {
    $("model").textContent = model;
  },
  status: ({ status }) => setStatus(status),
  tool_finished: ({ id, ok }) => endTool(id, ok ? "done" : "failed"),
  remark: ({ content }) => show("assistant", content),
  retry: ({ seconds, reason }) => show("notice", `Trying again in ${seconds} s: ${reason}`),
  goal: ({ status, objective }) => show("notice", `Goal ${status}: ${objective}`),
  turn_completed: ({ latency_ms: ms }) => ms === null || show("latency", `${ms} ms`),
};

function onFrame(frame) {
  draw[frame.type]?.(frame); // A later gateway may send types that this page does not know.
  const { seq = "", type, ...rest } = frame;
  if (seq) for (const name of ["chat", "epoch"]) delete rest[name];
  const row = add($("frames"), "div", "");
  add(row, "span", "", seq);
  add(row, "b", "", type);
  add(row, "code", "", JSON.stringify(rest));
  if ($("frames").childElementCount > FRAMES_SHOWN) $("frames").firstChild.remove();
}

function onLost(reason) {
  setStatus(reason);
  if (NOTICES[reason]) show("notice failed", NOTICES[reason]);
}

// Keep the newest in view, unless the reader has scrolled up.
function followEnd(box) {
  let [following, top] = [true, 0];
  box.onscroll = () => {
    if (box.scrollTop < top) following = false;
    if (box.scrollHeight - box.scrollTop - box.clientHeight < 20) following = true;
    top = box.scrollTop;
  };
  const scroll = () => following && requestAnimationFrame(() => box.scrollTo(0, box.scrollHeight));
  new MutationObserver(scroll).observe(box, { childList: true, subtree: true, attributes: true });
}

// The token comes after the "#", which is sent to no server. It moves from the address bar to the
// tab's own storage, where it outlasts a reload.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
  return sessionStorage.getItem("token") ?? "";
}

const chat = new URLSearchParams(location.search).get("chat") || "main";
const client = new ChatClient({ chat, token: takeToken(), onFrame, onLost });

$("session").textContent = `websocket:${chat}`;
$("composer").onsubmit = (event) => {
  event.preventDefault();
  const content = $("text").value;
  if (!content.trim()) return;
  unconfirmed.push(content);
  client.say(content);
  $("text").value = "";
};
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("send").click();
};
$("stop").onclick = () => client.say("/stop");
$("show-frames").onchange = ({ target }) => ($("frames").hidden = !target.checked);
window.onhashchange = () => location.reload(); // A new token was pasted into this tab.
followEnd($("transcript"));
followEnd($("frames"));
