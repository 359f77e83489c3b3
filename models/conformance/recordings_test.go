package conformance

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

// recordings holds real traffic in go-vcr's format. It is not part of the project.
const recordings = "../../../shared/recordings"

type cassette struct {
	Interactions []struct {
		Request  struct{ URL, Body string }
		Response struct{ Body string }
	}
}

type operands struct {
	A int `json:"a"`
	B int `json:"b"`
}

type place struct {
	Location string `json:"location"`
}

func pure[In, Out any](name string, fn func(In) Out) tools.Tool {
	return tools.New(name, name, tools.ReadOnly, func(_ context.Context, _ tools.Call, in In) (tools.Result[Out], error) {
		return tools.Respond(fn(in)), nil
	})
}

func TestRecordingsDriveWholeSessions(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(recordings, "*", "*.yaml"))
	if len(files) == 0 {
		t.Skip("there are no recordings in " + recordings)
	}
	for _, file := range files {
		folder := filepath.Base(filepath.Dir(file))
		t.Run(folder+"/"+filepath.Base(file), func(t *testing.T) {
			at := slices.IndexFunc(dialects, func(d dialect) bool { return d.recordings == folder })
			require.GreaterOrEqual(t, at, 0, "no adapter for this folder")
			replay(t, dialects[at], file)
		})
	}
}

var modelInURL = regexp.MustCompile(`models/([^:]+):`)

func replay(t *testing.T, d dialect, file string) {
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	var tape cassette
	require.NoError(t, yaml.Unmarshal(source, &tape))
	var script []http.HandlerFunc
	var recorded []seen
	for _, exchange := range tape.Interactions {
		request, err := d.parse(gjson.Parse(exchange.Request.Body))
		require.NoError(t, err, "the mock refuses what the real API took")
		require.NoError(t, paired(request.Items), "the mock refuses what the real API took")
		script, recorded = append(script, send(exchange.Response.Body)), append(recorded, request)
	}
	first := tape.Interactions[0].Request
	name := gjson.Get(first.Body, "model").Str
	if match := modelInURL.FindStringSubmatch(first.URL); match != nil {
		name = match[1]
	}

	m := d.serve(t, script...)
	r := session(t, d.model(name, settings{URL: m.URL, Key: canary}))
	r.Agent.Instructions, r.Agent.Tools = recorded[0].Instructions, nil
	for _, name := range recorded[0].Tools {
		r.Agent.Tools = append(r.Agent.Tools, map[string]tools.Tool{
			"add":      pure(name, func(in operands) int { return in.A + in.B }),
			"multiply": pure(name, func(in operands) int { return in.A * in.B }),
			"weather":  pure(name, func(place) string { return "40 C" }),
		}[name])
	}
	s := r.Start().Run(recorded[0].Items[0].Text)

	require.Equal(t, onceward.Done, s.Status, s.Error)
	assert.Regexp(t, `(?s)40|5.*6`, s.Text)
	assert.Positive(t, s.Usage.Input)
	assert.Positive(t, s.Usage.Output)
	require.Len(t, s.Calls, len(recorded[0].Tools))
	for _, call := range s.Calls {
		assert.Equal(t, message.Done, call.Status)
	}
	for i, sent := range m.seen() {
		assert.Equal(t, recorded[i].Instructions, sent.Instructions)
		assert.Equal(t, recorded[i].Tools, sent.Tools)
		streamed := tape.Interactions[0].Response.Body
		if d.Name == responses.Name && i > 0 {
			// The recorder dropped this API's reasoning, so its response is the oracle.
			kept := sent.only("reasoning")
			assert.Equal(t, strings.Contains(streamed, `"encrypted_content":"`), len(kept) > 0)
			for _, reasoning := range kept {
				assert.Regexp(t, `output_item\.done.*"`+regexp.QuoteMeta(reasoning.Signature)+`"`, streamed)
			}
			sent.Items = sent.only("user", "text", "call", "result")
		}
		assert.Equal(t, meaning(recorded[i].Items, streamed), meaning(sent.Items, streamed))
	}
}

// meaning leaves out what two clients may write differently: the layout of JSON, and
// the IDs that they made up because the response had none.
func meaning(items []item, response string) (out []item) {
	for _, i := range items {
		if value, err := jsonx.Decode([]byte(i.Text)); err == nil && i.Kind == "call" {
			i.Text = string(jsonx.Must(value))
		}
		if !strings.Contains(response, `"`+i.ID+`"`) {
			i.ID = ""
		}
		i.Text = strings.Trim(i.Text, `"`)
		out = append(out, i)
	}
	return out
}
