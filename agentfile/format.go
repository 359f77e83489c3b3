package agentfile

import "encoding/json"

// These types are the file format. A field is required unless it says omitzero,
// and its jsonschema tag is its documentation.

type document struct {
	Name              string          `json:"name" jsonschema:"The agent's durable name. Sessions and the task queue refer to it."`
	Model             modelEntry      `json:"model"`
	Instructions      string          `json:"instructions,omitzero" jsonschema:"The system prompt."`
	MaxSteps          count           `json:"max_steps,omitzero" jsonschema:"Model calls in one turn. Default 50."`
	MaxTokens         count           `json:"max_tokens,omitzero" jsonschema:"Tokens, in and out, of one turn."`
	MaxTime           duration        `json:"max_time,omitzero" jsonschema:"The time of one turn, less waits for people."`
	MaxSessionSteps   count           `json:"max_session_steps,omitzero" jsonschema:"Model calls in one session."`
	MaxSessionTokens  count           `json:"max_session_tokens,omitzero" jsonschema:"Tokens of one session."`
	MaxSessionTime    duration        `json:"max_session_time,omitzero" jsonschema:"The time of one session's turns, less waits for people."`
	ContextTokens     count           `json:"context_tokens,omitzero" jsonschema:"How much conversation the model is sent before the older part is summarized."`
	Answer            json.RawMessage `json:"answer,omitzero" jsonschema:"The JSON Schema that a final answer must fit."`
	MaxDenials        count           `json:"max_denials,omitzero" jsonschema:"Refusals of a tool in one turn before people are no longer asked. Default 3."`
	Approvers         names           `json:"approvers,omitzero" jsonschema:"People, and groups as group:finance. Default: the local user, on the embedded Temporal only."`
	Gateways          names           `json:"gateways,omitzero" jsonschema:"Keys that may sign for people whom they have verified. Default: gateway, on the embedded Temporal only."`
	UnsignedDecisions bool            `json:"unsigned_decisions,omitzero" jsonschema:"Lets anyone who can signal Temporal decide."`
	Webhook           *webhookItem    `json:"webhook,omitzero" jsonschema:"Told when an interrupt waits, is about to expire or is settled."`
	SubAgents         []subAgentEntry `json:"sub_agents,omitzero" jsonschema:"Other agents that this one can hand a task to."`
	Tools             []toolEntry     `json:"tools,omitzero" jsonschema:"HTTP and command tools."`

	MCPServers map[string]serverEntry `json:"mcp_servers,omitzero" jsonschema:"MCP servers by name, as in an mcpServers config."`
}

type webhookItem struct {
	URL    string `json:"url"`
	Secret string `json:"secret" jsonschema:"The Standard Webhooks secret, as ${VARIABLE}."`
}

type subAgentEntry struct {
	File        string        `json:"file" jsonschema:"Its agent file, relative to this one. Its name is the tool's."`
	Description string        `json:"description,omitzero"`
	Approval    approvalEntry `json:"approval,omitzero" jsonschema:"Gates the handing over."`
}

type toolEntry struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitzero"`
	Input       json.RawMessage `json:"input,omitzero" jsonschema:"The JSON Schema of the arguments."`
	Output      json.RawMessage `json:"output,omitzero" jsonschema:"The JSON Schema of the output."`
	HTTP        *httpEntry      `json:"http,omitzero"`
	Command     *commandEntry   `json:"command,omitzero"`
	toolSettings
}

type commandEntry struct {
	Argv      []string          `json:"argv" jsonschema:"The program and its arguments. No shell reads them."`
	Env       map[string]string `json:"env,omitzero" jsonschema:"The whole environment, beside IDEMPOTENCY_KEY."`
	Cwd       string            `json:"cwd,omitzero" jsonschema:"The working folder. Default: this file's."`
	Stdin     string            `json:"stdin,omitzero" jsonschema:"A template. Default: the arguments as JSON."`
	MaxOutput count             `json:"max_output,omitzero" jsonschema:"Bytes of standard output that are kept. Default 1048576."`
	Refusals  []int             `json:"refusals,omitzero" jsonschema:"Exit codes that mean that nothing was applied."`
}

type serverEntry struct {
	Type     keyword           `json:"type,omitzero" jsonschema:"stdio or http. Default: by whether command or url is set."`
	Command  string            `json:"command,omitzero" jsonschema:"The program of a stdio server."`
	Args     []string          `json:"args,omitzero"`
	Env      map[string]string `json:"env,omitzero" jsonschema:"Added to the few variables that a program needs to start."`
	Cwd      string            `json:"cwd,omitzero" jsonschema:"The working folder. Default: this file's."`
	URL      string            `json:"url,omitzero" jsonschema:"The endpoint of a streamable HTTP server."`
	Headers  map[string]string `json:"headers,omitzero"`
	Disabled bool              `json:"disabled,omitzero" jsonschema:"Leaves the server out."`

	Allow        names                      `json:"allow,omitzero" jsonschema:"The only tools to take, by the server's names. * matches any text."`
	Deny         names                      `json:"deny,omitzero" jsonschema:"Tools to leave out, even if allowed."`
	TrustHints   bool                       `json:"trust_hints,omitzero" jsonschema:"Takes a tool's class from the server's annotations."`
	StartTimeout duration                   `json:"start_timeout,omitzero" jsonschema:"For connecting and listing the tools. Default 1m."`
	Timeout      duration                   `json:"timeout,omitzero" jsonschema:"For one attempt, of tools that set none. Default 30s."`
	Tools        map[string]serverToolEntry `json:"tools,omitzero" jsonschema:"Settings, by the server's names for its tools."`

	Description string   `json:"description,omitzero" jsonschema:"From other clients' configs. It has no effect."`
	AutoApprove []string `json:"autoApprove,omitzero" jsonschema:"From other clients' configs. It lifts no approval."`
	AlwaysAllow []string `json:"alwaysAllow,omitzero" jsonschema:"From other clients' configs. It lifts no approval."`
}

type serverToolEntry struct {
	Name        string `json:"name,omitzero" jsonschema:"What the model calls. Default: SERVER_TOOL."`
	Description string `json:"description,omitzero" jsonschema:"Replaces the server's."`
	Refusals    names  `json:"refusals,omitzero" jsonschema:"Regular expressions for the errors that mean that nothing was applied."`
	AsksFirst   bool   `json:"asks_first,omitzero" jsonschema:"Your promise that the tool changes nothing until its questions are answered."`
	toolSettings
}

// toolSettings is what tools of every source can be given.
type toolSettings struct {
	Effect      keyword         `json:"effect,omitzero" jsonschema:"read_only, idempotent or irreversible."`
	Timeout     duration        `json:"timeout,omitzero" jsonschema:"For one attempt. Default 30s."`
	MaxAttempts count           `json:"max_attempts,omitzero" jsonschema:"Default 5. An irreversible tool has one."`
	Inline      keyword         `json:"inline,omitzero" jsonschema:"auto, or never to keep a quick read a regular activity."`
	Hidden      bool            `json:"hidden,omitzero" jsonschema:"Keeps the tool from the model, so that only an undo can call it."`
	Queue       string          `json:"queue,omitzero" jsonschema:"Routes the tool to the workers that are started with --queue and this name."`
	BusinessKey names           `json:"business_key,omitzero" jsonschema:"The arguments that identify what a write acts on. They narrow the hold after an unknown outcome."`
	Approval    approvalEntry   `json:"approval,omitzero"`
	Preview     *previewEntry   `json:"preview,omitzero" jsonschema:"Live state that approvers see and that their approval is bound to."`
	Reconcile   *reconcileEntry `json:"reconcile,omitzero" jsonschema:"Finds out what became of a write whose answer was lost."`
	Verify      *verifyEntry    `json:"verify,omitzero" jsonschema:"Checks an idempotent write's success."`
	Undo        *undoEntry      `json:"undo,omitzero" jsonschema:"How to compensate the write."`
}

type requestEntry struct {
	Method  string            `json:"method,omitzero"`
	URL     string            `json:"url" jsonschema:"{order} is an argument, {$key} the idempotency key, and ${NAME} an environment variable."`
	Query   map[string]string `json:"query,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
	Body    json.RawMessage   `json:"body,omitzero" jsonschema:"A JSON template. Default: the arguments."`
	Form    map[string]string `json:"form,omitzero" jsonschema:"A URL-encoded body."`
}

type httpEntry struct {
	requestEntry
	Refusals []int `json:"refusals,omitzero" jsonschema:"More statuses that mean that nothing was applied."`
}

// approvalEntry may also be written as its when alone.
type approvalEntry approvalFields

type approvalFields struct {
	When             string      `json:"when,omitzero" jsonschema:"always, never, or CEL over args. Default always."`
	Approvers        names       `json:"approvers,omitzero"`
	Quorum           count       `json:"quorum,omitzero" jsonschema:"How many different approvers. Default 1."`
	ExcludeRequester bool        `json:"exclude_requester,omitzero" jsonschema:"Bars whoever has written to the session from approving."`
	Tiers            []tierEntry `json:"tiers,omitzero" jsonschema:"Other approvers, or more, for some calls."`
	Expires          expiry      `json:"expires,omitzero" jsonschema:"How long the request waits, or never. Default 7d."`
	ValidFor         duration    `json:"valid_for,omitzero" jsonschema:"How soon after it is approved the call must start. Default 24h."`
}

type tierEntry struct {
	When      string `json:"when" jsonschema:"CEL over args."`
	Approvers names  `json:"approvers,omitzero"`
	Quorum    count  `json:"quorum,omitzero"`
}

type previewEntry struct {
	HTTP requestEntry `json:"http"`
	Show string       `json:"show,omitzero" jsonschema:"A template in which {$found} is the answer. Default: the whole answer."`
}

type reconcileEntry struct {
	HTTP       requestEntry `json:"http" jsonschema:"200 means applied, and 404 not applied."`
	Settle     duration     `json:"settle,omitzero" jsonschema:"How long the downstream can take to show a write. Without it, not applied goes to a person."`
	Applied    string       `json:"applied,omitzero" jsonschema:"CEL over args, key and found, for an endpoint that answers 200 either way."`
	NotApplied string       `json:"not_applied,omitzero" jsonschema:"CEL over args, key and found."`
}

type verifyEntry struct {
	HTTP   requestEntry `json:"http"`
	Expect string       `json:"expect,omitzero" jsonschema:"CEL over args, key, output and found."`
}

type undoEntry struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments" jsonschema:"A JSON template over the write's arguments, {$key} and {$output}."`
}
