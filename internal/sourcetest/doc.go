// Package sourcetest tests that the runtime's guarantees hold for every source of
// tools: Go, HTTP, MCP and commands. It has nothing but tests.
package sourcetest
