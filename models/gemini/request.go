package gemini

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// These stand in for the SDK's types, which round big integers and drop the empty
// text that may carry a signature.
type (
	content struct {
		Role  string `json:"role"`
		Parts []part `json:"parts"`
	}
	part struct {
		Text      *string         `json:"text,omitempty"`
		Thought   bool            `json:"thought,omitempty"`
		Signature json.RawMessage `json:"thoughtSignature,omitempty"`
		Inline    *genai.Blob     `json:"inlineData,omitempty"`
		File      *genai.FileData `json:"fileData,omitempty"`
		Call      *function       `json:"functionCall,omitempty"`
		Result    *function       `json:"functionResponse,omitempty"`
	}
	function struct {
		ID        string            `json:"id"`
		Name      string            `json:"name"`
		Arguments json.RawMessage   `json:"args,omitempty"`
		Response  map[string]string `json:"response,omitempty"`
		Parts     []part            `json:"parts,omitempty"`
	}
	object = map[string]any
)

// unsigned stands in for the signature of a call that another model made.
const unsigned = `"skip_thought_signature_validator"`

var beforeGemini3 = regexp.MustCompile(`(^|/)(gemini-[12]\.|gemma-)`)

// modern reports whether the model checks signatures, takes media inside a result,
// and can be held to a schema while it has tools.
func (m Model) modern() bool { return !beforeGemini3.MatchString(m.Name) }

func accepts(media *message.Media) bool {
	return provider.IsImageOrPDF(media) && media.Type != "image/gif"
}

func (m Model) config(request models.Request, origin string) *genai.GenerateContentConfig {
	// A continuation would be a second request, and a second bill.
	config := &genai.GenerateContentConfig{AutomaticContinuation: new(false), MaxOutputTokens: tokens(m.MaxTokens)}
	if m.Reasoning != "" {
		config.ThinkingConfig = &genai.ThinkingConfig{IncludeThoughts: true, ThinkingLevel: genai.ThinkingLevel(strings.ToUpper(m.Reasoning))}
	} else if m.ReasoningTokens != 0 {
		config.ThinkingConfig = &genai.ThinkingConfig{IncludeThoughts: true, ThinkingBudget: new(tokens(m.ReasoningTokens))}
	}
	instructions := provider.AskForAnswer(request)
	enforced := len(request.Answer) > 0 && (m.modern() || len(request.Tools) == 0)
	if enforced {
		instructions, config.ResponseMIMEType = request.Instructions, "application/json"
	}
	if !provider.Blank(instructions) {
		config.SystemInstruction = genai.NewContentFromText(instructions, genai.RoleUser)
	}

	exact := object{"contents": m.contents(request.Messages, origin)}
	var declarations []object
	for _, tool := range request.Tools {
		declarations = append(declarations, object{"name": tool.Name, "description": tool.Description, "parametersJsonSchema": provider.ToolSchema(tool)})
	}
	if len(declarations) > 0 {
		exact["tools"] = []object{{"functionDeclarations": declarations}}
	}
	// What is added here, after the SDK's conversions, keeps its digits and its order.
	config.HTTPOptions = &genai.HTTPOptions{ExtrasRequestProvider: func(body object) object {
		if generation, ok := body["generationConfig"].(object); ok && enforced {
			generation["responseJsonSchema"] = request.Answer
		}
		maps.Copy(body, exact)
		return body
	}}
	return config
}

func (m Model) contents(messages []message.Message, origin string) (out []content) {
	add := func(role string, parts []part) {
		if len(parts) > 0 {
			out = append(out, content{role, parts})
		}
	}
	for _, round := range provider.Rounds(messages, origin, accepts) {
		// The turn after a model's calls holds their results and nothing else.
		results, aside := m.results(round.Results)
		add(genai.RoleUser, results)
		var user []part
		for _, p := range append(aside, round.User...) {
			user = append(user, shown(p.Text, p.Media))
		}
		add(genai.RoleUser, user)
		add(genai.RoleModel, m.said(round.Reply))
	}
	return out
}

// results sends each result as text: Gemini holds a JSON number as a double.
func (m Model) results(results []provider.Result) (parts []part, aside []message.Part) {
	for _, result := range results {
		key := "output"
		if result.Failed() {
			key = "error"
		}
		response := &function{ID: result.ID, Name: result.Tool, Response: map[string]string{key: result.Text}}
		for _, media := range result.Media {
			if m.modern() && media.URL == "" {
				response.Parts = append(response.Parts, shown("", media))
			} else {
				aside = append(aside, result.Aside(media)...)
			}
		}
		parts = append(parts, part{Result: response})
	}
	return parts, aside
}

func shown(text string, media *message.Media) part {
	switch {
	case media == nil:
		return part{Text: &text}
	case media.URL != "":
		return part{File: &genai.FileData{MIMEType: media.Type, FileURI: media.URL}}
	}
	return part{Inline: &genai.Blob{MIMEType: media.Type, Data: media.Data}}
}

func (m Model) said(reply []message.Part) (parts []part) {
	for _, p := range reply {
		next := part{Signature: p.Opaque, Thought: p.Kind == message.KindReasoning}
		if p.Call != nil {
			next.Call = &function{ID: p.Call.ID, Name: p.Call.Tool, Arguments: p.Call.Arguments}
		} else {
			next.Text = &p.Text
		}
		parts = append(parts, next)
	}
	// Of a step's calls, the first must be signed.
	first := slices.IndexFunc(parts, func(p part) bool { return p.Call != nil })
	if first >= 0 && parts[first].Signature == nil && m.modern() {
		parts[first].Signature = json.RawMessage(unsigned)
	}
	return parts
}
