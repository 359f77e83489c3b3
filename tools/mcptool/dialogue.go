package mcptool

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/tools"
)

// elicitation is one thing that a server asks: a form to fill, or a URL to visit.
type elicitation struct {
	Message string          `json:"message"`
	URL     string          `json:"url,omitempty"`
	Schema  json.RawMessage `json:"requestedSchema,omitempty"`
}

// memo is the part of a dialogue that waits in the ledger.
type memo struct {
	// Open names the questions that the next answer is for.
	Open []string `json:"open"`
	// State is the server's own, to be sent back with the answer.
	State string `json:"state,omitempty"`
	// Live is set for a server from before 2026-07-28, which asks while its call
	// runs. That call is ended, and the next is given the answer if it asks the same.
	// Its questions are named by their digests.
	Live bool `json:"live,omitempty"`
	// Given holds the answers to send, by their questions' names.
	Given map[string]json.RawMessage `json:"given,omitempty"`
}

// dialogue is the questions and answers of one call.
type dialogue struct {
	mu sync.Mutex
	memo
	asked map[string]elicitation
}

// resume takes a call's dialogue up, with the answer that a person has just given.
func resume(call tools.Call) (*dialogue, error) {
	d := &dialogue{memo: memo{Given: map[string]json.RawMessage{}}}
	if len(call.Memo) == 0 || len(call.Answers) == 0 {
		return d, nil
	}
	err := json.Unmarshal(call.Memo, &d.memo)
	if answer := call.Answers[len(call.Answers)-1]; err == nil && len(d.Open) == 1 {
		d.Given[d.Open[0]] = answer
	} else if err == nil {
		err = json.Unmarshal(answer, &d.Given)
	}
	if err != nil {
		return nil, fmt.Errorf("the answer does not fit the server's question: %w", err)
	}
	return d, nil
}

// response is an answer as MCP has it: a form's content, or else the action alone.
func response(answer json.RawMessage) *mcp.ElicitResult {
	r := &mcp.ElicitResult{Action: "accept"}
	if jsonx.Unmarshal(answer, &r.Content) != nil && string(answer) != `"accept"` {
		r.Action = "decline"
	}
	return r
}

// attach adds the answers and the server's state to a request.
func (d *dialogue) attach(params *mcp.CallToolParams) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Live {
		return
	}
	params.RequestState, params.InputResponses = d.State, mcp.InputResponseMap{}
	for name, answer := range d.Given {
		params.InputResponses[name] = response(answer)
	}
}

// take notes what a reply asks for.
func (d *dialogue) take(r *reply) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memo, d.asked = memo{State: r.RequestState}, map[string]elicitation{}
	for name, request := range r.InputRequests {
		if request.Method != "elicitation/create" {
			return errors.New("the server asks for sampling or roots, which this client does not offer")
		}
		d.asked[name] = request.Params
	}
	return nil
}

// hear answers a question that comes while the call runs. If nobody has answered it
// yet, the server gets an error: "cancel" would be a decision that no one made.
func (d *dialogue) hear(params *mcp.ElicitParams) (mcp.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := elicitation{Message: params.Message, URL: params.URL}
	if params.RequestedSchema != nil {
		e.Schema = jsonx.Must(params.RequestedSchema)
	}
	name := jsonx.Digest(e)
	if answer, given := d.Given[name]; given {
		return response(answer), nil
	}
	if len(d.asked) == 0 {
		d.Live, d.asked = true, map[string]elicitation{name: e}
	}
	return nil, errors.New("a person is being asked; the call will be made again with their answer")
}

// interrupted reports whether a question awaits a person.
func (d *dialogue) interrupted() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.asked) > 0
}

// question puts what the server asked to a person. Several questions take one
// answer, with a member for each.
func (d *dialogue) question(server string) tools.Question {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Open = slices.Sorted(maps.Keys(d.asked))
	q := tools.Question{Prompt: fmt.Sprintf("The MCP server %s asks:", server), Memo: jsonx.Must(d.memo)}
	if len(d.Open) == 1 {
		only := d.asked[d.Open[0]]
		q.Prompt, q.Schema = q.Prompt+" "+only.prompt(), only.answerSchema()
		return q
	}
	lines, properties := []string{q.Prompt}, map[string]json.RawMessage{}
	for _, name := range d.Open {
		lines, properties[name] = append(lines, name+": "+d.asked[name].prompt()), d.asked[name].answerSchema()
	}
	q.Prompt = strings.Join(lines, "\n")
	q.Schema = jsonx.Must(map[string]any{"type": "object", "properties": properties, "required": d.Open, "additionalProperties": false})
	return q
}

func (e elicitation) prompt() string {
	if e.URL == "" {
		return e.Message
	}
	return fmt.Sprintf(`%s (If you trust it, open %s and then answer "accept".)`, e.Message, e.URL)
}

func (e elicitation) answerSchema() json.RawMessage {
	if e.URL != "" || len(e.Schema) == 0 {
		return json.RawMessage(`{"enum":["accept","decline"]}`)
	}
	return jsonx.Must(map[string]any{"anyOf": []any{e.Schema, map[string]string{"const": "decline"}}})
}
