// Package conformance holds one suite for all model adapters. It is a single test
// binary, because some of its tests link a Temporal server.
package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/models"
)

// No test may use a real key, or fall back on a real server.
func TestMain(m *testing.M) {
	for _, service := range []provider.Service{provider.OpenAI, provider.Anthropic, provider.Gemini} {
		for _, name := range append(service.Keys, service.URLVariable) {
			_ = os.Unsetenv(name)
		}
	}
	rig.Main(m)
}

const canary = "sk-canary-0123456789"

// item is one piece of a conversation, as a mock reads it or is to send it.
type item struct {
	// Kind is user, media, result, text, reasoning, redacted or call.
	Kind string
	// Text is also a call's arguments, and media's type and data.
	Text      string
	ID, Tool  string
	Signature string
}

func (i item) fromModel() bool { return !slices.Contains([]string{"user", "media", "result"}, i.Kind) }

// seen is a request by its meaning.
type seen struct {
	Instructions string
	Tools        []string
	Items        []item
	Body         gjson.Result
	Header       http.Header
}

func (s *seen) add(i item) { s.Items = append(s.Items, i) }

func (s seen) only(kinds ...string) []item {
	return slices.DeleteFunc(slices.Clone(s.Items), func(i item) bool { return !slices.Contains(kinds, i.Kind) })
}

// settings is what every adapter can be given.
type settings struct {
	URL, Key, Reasoning string
	MaxTokens           int
	Idle                time.Duration
	Extra               map[string]json.RawMessage
}

// dialect is one API: its adapter, and the server's side of it.
type dialect struct {
	provider.Service
	// recordings is the API's folder of recordings, and route the end of its URL.
	recordings, route string
	model             func(name string, s settings) models.Model
	// parse reads a request, and holds it to the rules that only this API has.
	parse func(body gjson.Result) (seen, error)
	// events renders a reply with 100 tokens in, 40 of them cached, and 7 out. The
	// reply is whole only with its last event.
	events func(finish string, items []item) []string
	// The API's finish reasons, and its error events.
	complete, truncated, refused string
	overloaded, invalid          string
	// Its bodies for a spent quota and a full context.
	quota, overflow string
	// Where a request has these settings.
	maxTokens, effort, answer, cache, toolSchema string
	// signed is a reply of three calls in which all is signed that the API signs.
	signed []item
}

var dialects = []dialect{chat, responses, claude, google}

func each(t *testing.T, test func(*testing.T, dialect)) {
	for _, d := range dialects {
		t.Run(d.Name, func(t *testing.T) { test(t, d) })
	}
}

type object = map[string]any

func data(v any) string { return "data: " + string(jsonx.Must(v)) + "\n\n" }

func event(name string, fields object) string {
	fields["type"] = name
	return "event: " + name + "\n" + data(fields)
}

func halves(s string) []string { return []string{s[:len(s)/2], s[len(s)/2:]} }

func dataURL(url string) item {
	return item{Kind: "media", Text: strings.Replace(strings.TrimPrefix(url, "data:"), ";base64,", " ", 1)}
}

func send(events ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			_, _ = io.WriteString(w, event)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func (d dialect) says(items ...item) http.HandlerFunc { return send(d.events(d.complete, items)...) }

// begins sends all of a reply but its end.
func (d dialect) begins(items ...item) http.HandlerFunc {
	events := d.events(d.complete, items)
	return send(events[:len(events)-1]...)
}

func refuse(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func then(handlers ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, handler := range handlers {
			handler(w, r)
		}
	}
}

// mock is a strict server on loopback.
type mock struct {
	dialect
	URL string

	mu       sync.Mutex
	requests []seen
}

// serve answers one request with each handler. The test fails on a request that the
// API would refuse, and unless there are exactly as many requests as handlers.
func (d dialect) serve(t *testing.T, script ...http.HandlerFunc) *mock {
	m := &mock{dialect: d}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, err := d.parse(gjson.ParseBytes(body))
		request.Body, request.Header = gjson.ParseBytes(body), r.Header
		m.mu.Lock()
		n := len(m.requests)
		m.requests = append(m.requests, request)
		m.mu.Unlock()

		err = errors.Join(err, paired(request.Items),
			rule(json.Valid(body), "the body is JSON"),
			rule(strings.HasSuffix(r.URL.String(), d.route), "the URL ends in "+d.route),
			rule(n < len(script), "no request is repeated"))
		if !assert.NoError(t, err, "%s", body) {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		script[n](w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		assert.Len(t, m.seen(), len(script), "requests")
	})
	m.URL = server.URL
	return m
}

func (m *mock) seen() []seen {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *mock) last() seen { return m.seen()[len(m.seen())-1] }

func (m *mock) adapter() models.Model { return m.with(settings{}) }

func (m *mock) with(s settings) models.Model {
	s.URL, s.Key = m.URL, canary
	return m.model("test", s)
}

func rule(holds bool, what string) error {
	if holds {
		return nil
	}
	return fmt.Errorf("broken rule: %s", what)
}

var toolName = regexp.MustCompile(`^[\w-]{1,64}$`)

// paired holds a conversation to the rules that all APIs have.
func paired(items []item) (err error) {
	var open []string
	ids, answering := map[string]bool{}, false
	for _, i := range items {
		switch i.Kind {
		case "call":
			err = errors.Join(err,
				rule(i.ID != "" && !ids[i.ID], "a call has an ID of its own"),
				rule(toolName.MatchString(i.Tool), "a call has a valid name"),
				rule(gjson.Valid(i.Text) && gjson.Parse(i.Text).IsObject(), "arguments are an object"))
			ids[i.ID], open = true, append(open, i.ID)
		case "result":
			if len(open) == 0 || open[0] != i.ID {
				return rule(false, "results follow their calls, in order")
			}
			open = open[1:]
			answering = len(open) > 0
		case "user":
			err = errors.Join(err, rule(len(open) == 0, "no user speaks before all results are in"), rule(i.Text != "", "text is not empty"))
		}
		err = errors.Join(err, rule(!answering || !i.fromModel(), "the model does not speak between results"))
	}
	return errors.Join(err, rule(len(open) == 0 && len(items) > 0 && !items[len(items)-1].fromModel(), "it is the model's turn"))
}
