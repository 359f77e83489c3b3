// Drives the gateway with the AG-UI client: a run, an interrupt, a resume and a second turn.
const assert = require("node:assert/strict");
const { HttpAgent } = require("@ag-ui/client");

async function main() {
  const agent = new HttpAgent({ url: process.env.ENDPOINT, threadId: "s1", headers: { Authorization: `Bearer ${process.env.TOKEN}` } });
  const seen = [];
  agent.subscribe({ onEvent: ({ event }) => void seen.push(event.type) });
  const history = () => agent.messages.map((m) => m.toolCalls?.[0].function.name ?? (m.role === "tool" ? "result" : m.content));

  agent.addMessage({ id: "m1", role: "user", content: "Refund it" });
  await agent.runAgent();
  assert.deepEqual(history(), ["Refund it", "Let me look.", "report", "result", "refund"]);
  assert.deepEqual(agent.state, { reports: 1 });
  const [interrupt] = agent.pendingInterrupts;
  assert.equal(interrupt.reason, "tool_call");
  assert.equal(interrupt.metadata.arguments, '{"order":9007199254740993,"cents":5000}');
  assert.equal(interrupt.toolCallId, agent.messages.at(-1).toolCalls[0].id);

  const editedArgs = interrupt.metadata.arguments.replace("5000", "25");
  await agent.runAgent({ resume: [{ interruptId: interrupt.id, status: "resolved", payload: { approved: true, editedArgs } }] });
  assert.deepEqual(agent.pendingInterrupts, []);
  assert.deepEqual(history().slice(4), ["refund", "result", "Refunded."]);
  assert.equal(agent.messages[4].toolCalls[0].function.arguments, editedArgs);

  const content = [{ type: "text", text: "Thanks" }, { type: "image", source: { type: "data", value: "AAEC", mimeType: "image/png" } }];
  agent.addMessage({ id: "m2", role: "user", content });
  await agent.runAgent();
  assert.deepEqual(history().slice(6), ["Refunded.", content, "Bye."]);
  for (const type of ["TEXT_MESSAGE_CONTENT", "TOOL_CALL_ARGS", "TOOL_CALL_RESULT"]) assert.ok(seen.includes(type), type);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
