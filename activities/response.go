package activities

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

const (
	maxParts    = 100
	maxMetadata = 64 << 10
	maxQuestion = 64 << 10
	maxPreview  = 64 << 10
)

// vet turns what a tool returned into an outcome that the ledger can keep. It
// never turns a success into an error: a write that succeeded has happened.
func vet(tool *catalog.Tool, result tools.Result[json.RawMessage], err error) ledger.Outcome {
	switch {
	case err != nil:
		return ledger.Outcome{Err: tools.Classify(err)}
	case result.Question != nil:
		return vetQuestion(*result.Question)
	}

	var r ledger.Response
	var defects []string
	switch {
	case len(result.Output) > tools.MaxResult:
		defects = append(defects, fmt.Sprintf("The output was dropped: %d bytes is over the limit of %d.", len(result.Output), tools.MaxResult))
	case len(result.Output) > 0:
		r.Output = jsonx.OrText(result.Output)
		if err := tool.CheckOutput(r.Output); err != nil {
			defects = append(defects, fmt.Sprintf("The output does not fit the tool's schema: %s.", text.Cut(err.Error(), 1000)))
		}
	}
	room := tools.MaxResult
	for i, part := range result.Parts {
		kept, size, err := vetPart(part)
		if room -= size; room < 0 || i >= maxParts {
			defects = append(defects, fmt.Sprintf("Parts past the limit of %d parts and %d bytes were dropped.", maxParts, tools.MaxResult))
			break
		}
		if err != nil {
			defects = append(defects, fmt.Sprintf("A part was dropped: %v.", err))
			continue
		}
		r.Parts = append(r.Parts, kept)
	}
	r.Defect = strings.Join(slices.Compact(defects), " ")

	if len(result.Metadata) > 0 {
		if r.Metadata, err = jsonx.Marshal(result.Metadata); err != nil || len(r.Metadata) > maxMetadata {
			r.Metadata = json.RawMessage(`{"dropped":"the metadata was not JSON of at most 64 KiB"}`)
		}
	}
	return ledger.Outcome{Response: r}
}

func vetPart(part message.Part) (kept message.Part, size int, err error) {
	switch {
	case part.Kind == message.KindText:
		return message.Text(part.Text), len(part.Text), nil
	case part.Kind != message.KindMedia || part.Media == nil:
		return kept, 0, fmt.Errorf("a tool may return only text and media")
	}
	return message.Part{Kind: message.KindMedia, Media: part.Media}, len(part.Media.Data) + len(part.Media.URL), part.Media.Check()
}

func vetQuestion(q tools.Question) ledger.Outcome {
	q.Prompt = text.Cut(q.Prompt, maxQuestion)
	_, err := schema.Compile(q.Schema)
	for _, raw := range []json.RawMessage{q.Schema, q.Memo} {
		if len(raw) > maxQuestion || len(raw) > 0 && !json.Valid(raw) {
			err = fmt.Errorf("it is not JSON of at most %d bytes", maxQuestion)
		}
	}
	if err == nil {
		return ledger.Outcome{Question: &q}
	}
	if err = fmt.Errorf("the tool asked a question with a bad schema or memo: %w", err); q.Untouched {
		err = tools.Refuse(err)
	}
	return ledger.Outcome{Err: tools.Classify(err)}
}
