// The Vercel AI SDK on Node 22, with each conversation stored as JSON after a run.
//
// nanocore audit -- node agent.mjs {workspace} {session} {message}

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { isStepCount, streamText } from "ai";

const [workspace, session, message] = process.argv.slice(2);
const file = `${workspace}/${Buffer.from(session).toString("hex")}.json`;
const messages = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
messages.push({ role: "user", content: message });

const mcp = await createMCPClient({ transport: { type: "http", url: process.env.NANOCORE_MCP_URL } });
const result = streamText({
  model: openai("fake"), // A bare name would go to Vercel's gateway.
  instructions: "Be helpful.",
  messages,
  tools: await mcp.tools(),
  stopWhen: isStepCount(10),
  telemetry: { isEnabled: false },
});
for await (const part of result.stream) {
  if (part.type === "text-delta") process.stdout.write(part.text);
  if (part.type === "error") throw part.error;
}
writeFileSync(file, JSON.stringify([...messages, ...(await result.responseMessages)]));
await mcp.close();
