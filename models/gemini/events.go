package gemini

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
)

// eventFilter stands between the response and the SDK. It notes the calls' arguments
// before the SDK passes their numbers through float64, and drops the keep-alive lines
// that proxies send, which the SDK takes for errors.
type eventFilter struct {
	next http.RoundTripper
	// arguments has an entry for each call that the SDK has been given, in order.
	arguments []json.RawMessage

	io.Closer
	lines *bufio.Reader
	ready bytes.Buffer
}

var filler = regexp.MustCompile(`^($|:|event:|id:|retry:)`)

func (f *eventFilter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	if err == nil {
		f.Closer, f.lines, response.Body = response.Body, bufio.NewReader(response.Body), f
	}
	return response, err
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 {
		line, err := f.lines.ReadBytes('\n')
		if len(line) == 0 {
			return 0, err
		}
		if line = bytes.TrimSpace(line); filler.Match(line) {
			continue
		}
		f.ready.Write(line)
		// What is not an event is an error in plain JSON, which may span lines.
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			f.ready.WriteString("\n\n")
			f.note(data)
		}
	}
	return f.ready.Read(p)
}

func (f *eventFilter) note(data []byte) {
	var chunk struct{ Candidates []struct{ Content content } }
	if json.Unmarshal(data, &chunk) != nil || len(chunk.Candidates) == 0 {
		return
	}
	for _, piece := range chunk.Candidates[0].Content.Parts {
		if piece.Call != nil {
			f.arguments = append(f.arguments, piece.Call.Arguments)
		}
	}
}
