# yaml-language-server: $schema=../../docs/agent.schema.json
name: notes

model:
  provider: openai-compatible
  name: qwen3
  base_url: http://localhost:11434/v1

instructions: You keep the user's notes. Read a note before you change it.

mcpServers:
  files:
    command: mcp-server-filesystem
    args: [notes]                       # relative to this file
    allow: [list_directory, read_text_file, write_file]
    tools:
      list_directory: {effect: read_only}
      read_text_file: {effect: read_only}
      write_file:                       # no effect given, so irreversible and gated
        business_key: path
        refusals: ["^Access denied"]

  everything:
    command: mcp-server-everything
    args: [stdio]
    allow: [get-structured-content, get-tiny-image, trigger-elicitation-request]
    trust_hints: true                   # classes come from the server's annotations
    tools:
      trigger-elicitation-request: {name: ask_about_user, effect: read_only}
