package sourcetest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/tools/commandtool"
	"github.com/onceward/onceward/tools/httptool"
	"github.com/onceward/onceward/tools/mcptool"
)

// TestMain also lets the test binary stand in for a command and for a stdio server.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "command":
		arguments, _ := io.ReadAll(os.Stdin)
		status, body := relay(os.Args[2], os.Getenv(commandtool.KeyVariable), os.Getenv("TOKEN"), arguments)
		if fmt.Print(body); status != http.StatusOK {
			fmt.Fprint(os.Stderr, body)
			os.Exit(1)
		}
	case len(os.Args) == 3 && os.Args[1] == "mcp":
		fmt.Println("a line that is not a message")
		server := &mockServer{downstream: os.Args[2]}
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			reply, status := server.handle(lines.Bytes(), os.Getenv("TOKEN"))
			if status == crash {
				os.Exit(1)
			}
			fmt.Println(reply)
		}
	default:
		rig.Main(m)
	}
}

// The downstream answers with these statuses to have its caller misbehave after it
// has applied a write.
const (
	crash       = 598
	loseSession = 599
)

// relay passes a call on to the downstream, as every source here does.
func relay(url, key, token string, arguments []byte) (status int, body string) {
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, url, bytes.NewReader(arguments))
	request.Header.Set("Idempotency-Key", key)
	request.Header.Set("Authorization", token)
	request.Header.Set("Process", strconv.Itoa(os.Getpid()))
	response, err := httptool.WriteClient().Do(request)
	if err != nil {
		return http.StatusBadGateway, err.Error()
	}
	defer response.Body.Close()
	raw, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(raw)
}

const orderSchema = `{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}`

var longName = strings.Repeat("long", 25)

// mockServer speaks MCP 2025-06-18 with no SDK, which would round its numbers.
type mockServer struct {
	downstream string
	// session is the one HTTP session that the server knows.
	session atomic.Int64
	// opened is state that the tools open and click share.
	opened atomic.Bool
}

func (s *mockServer) handle(raw []byte, token string) (reply string, status int) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name, Cursor string
			Arguments    json.RawMessage
			Meta         map[string]any `json:"_meta"`
		}
	}
	if json.Unmarshal(raw, &request) != nil || request.ID == nil {
		return "", http.StatusAccepted
	}
	list := func(names ...string) string {
		for i, name := range names {
			names[i] = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name)
		}
		return strings.Join(names, ",")
	}
	result, status := `{}`, http.StatusOK
	switch p := request.Params; request.Method + p.Cursor + " " + p.Name {
	case "ping ":
	case "initialize ":
		s.session.Add(1)
		result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}`
	case "tools/list ":
		result = `{"nextCursor":"2","tools":[{"name":"order","inputSchema":` + orderSchema + `},{"name":"look","inputSchema":` + orderSchema + `}]}`
	case "tools/list2 ":
		result = `{"tools":[` + list("open", "click", "picture", "environment", "a.b", "a_b", longName) + `,{"name":"refer","inputSchema":` +
			`{"type":"object","properties":{"id":{"$ref":"#/$defs/id"}},"$defs":{"id":{"type":"integer","maximum":9007199254740992}}}}]}`
	case "tools/call order", "tools/call look":
		var body string
		key, _ := p.Meta[mcptool.KeyMeta].(string)
		if status, body = relay(s.downstream, key, token, p.Arguments); status == http.StatusOK {
			result = `{"content":[],"structuredContent":` + body + `}`
		} else {
			result = fmt.Sprintf(`{"isError":true,"content":[{"type":"text","text":%s}]}`, jsonx.Must(body))
		}
	case "tools/call open":
		s.opened.Store(true)
	case "tools/call click":
		result = fmt.Sprintf(`{"structuredContent":{"opened":%t}}`, s.opened.Load())
	case "tools/call environment":
		result = fmt.Sprintf(`{"structuredContent":%s}`, jsonx.Must(os.Environ()))
	case "tools/call picture":
		result = `{"_meta":{"trace":"for-the-audit"},"content":[{"type":"text","text":"a dot"},` +
			`{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="},{"type":"hologram"}]}`
	case "tools/call a.b", "tools/call a_b", "tools/call refer", "tools/call " + longName:
		result = fmt.Sprintf(`{"structuredContent":{"ran":%q}}`, p.Name)
	default:
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, request.ID), status
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result), status
}

func (s *mockServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if id := r.Header.Get("Mcp-Session-Id"); id != "" && id != fmt.Sprint(s.session.Load()) {
		http.NotFound(w, r)
		return
	} else if id != "" && r.Header.Get("Mcp-Protocol-Version") != "2025-06-18" {
		http.Error(w, "the protocol version is missing", http.StatusBadRequest)
		return
	}
	raw, _ := io.ReadAll(r.Body)
	reply, status := s.handle(raw, r.Header.Get("Authorization"))
	switch status {
	case crash:
		panic(http.ErrAbortHandler)
	case loseSession:
		s.session.Add(1)
		http.NotFound(w, r)
	case http.StatusAccepted:
		w.WriteHeader(status)
	default:
		if bytes.Contains(raw, []byte(`"initialize"`)) {
			w.Header().Set("Mcp-Session-Id", fmt.Sprint(s.session.Load()))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, reply)
	}
}
