// Package modelserver serves a models.Model over the Chat Completions API, for the
// demo and the tests. Like the real APIs, it rejects an invalid transcript.
package modelserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// Server is an http.Handler for POST /v1/chat/completions.
type Server struct {
	model models.Model

	mu        sync.Mutex
	requests  []models.Request
	rejected  []error
	intercept Interceptor
}

// Interceptor may answer the nth valid request, counted from one, in the model's
// place. It reports whether it did.
type Interceptor func(n int, w http.ResponseWriter, r *http.Request) bool

// New serves the model.
func New(model models.Model) *Server { return &Server{model: model} }

// Intercept sets the interceptor, or with nil removes it.
func (s *Server) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Requests lists the valid requests so far.
func (s *Server) Requests() []models.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Rejected lists what was wrong with each invalid request so far.
func (s *Server) Rejected() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rejected)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request, err := parse(body)

	s.mu.Lock()
	if err != nil {
		s.rejected = append(s.rejected, err)
	} else {
		s.requests = append(s.requests, request)
	}
	n, intercept := len(s.requests), s.intercept
	s.mu.Unlock()

	if err == nil && intercept != nil && intercept(n, w, r) {
		return
	}
	var reply models.Reply
	if err == nil {
		reply, err = s.model.Step(r.Context(), request)
	}
	if err != nil {
		Fail(w, http.StatusBadRequest, "invalid_request_error", err.Error())
		return
	}
	stream(w, reply, len(body)/4)
}

// Fail answers with an error in the API's form.
func Fail(w http.ResponseWriter, status int, code, text string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(jsonx.Must(map[string]any{"error": map[string]string{"code": code, "message": text}}))
}

// Chunk sends one chunk of a stream. Its delta is JSON; its finish may be empty.
func Chunk(w http.ResponseWriter, delta json.RawMessage, finish string) {
	choice := map[string]any{"index": 0, "delta": delta, "finish_reason": nil}
	if finish != "" {
		choice["finish_reason"] = finish
	}
	event(w, jsonx.Must(map[string]any{"object": "chat.completion.chunk", "choices": []any{choice}}))
}

func event(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\n", data)
	_ = http.NewResponseController(w).Flush() // The client may have gone.
}

// stream sends a call's arguments in two pieces, as real servers split them.
func stream(w http.ResponseWriter, reply models.Reply, inputTokens int) {
	finish, index, size := "stop", 0, 0
	for _, part := range reply.Parts {
		size += len(part.Text)
		switch part.Kind {
		case message.KindText:
			Chunk(w, jsonx.Must(map[string]string{"content": part.Text}), "")
		case message.KindReasoning:
			Chunk(w, jsonx.Must(map[string]string{"reasoning_content": part.Text}), "")
		case message.KindCall:
			arguments := []rune(string(part.Call.Arguments))
			for _, delta := range []map[string]any{
				{"index": index, "id": part.Call.ID, "type": "function", "function": map[string]string{"name": part.Call.Tool, "arguments": string(arguments[:len(arguments)/2])}},
				{"index": index, "function": map[string]string{"arguments": string(arguments[len(arguments)/2:])}},
			} {
				Chunk(w, jsonx.Must(map[string]any{"tool_calls": []any{delta}}), "")
			}
			finish, index, size = "tool_calls", index+1, size+len(arguments)
		}
	}
	if reply.Finish == models.Truncated {
		finish = "length"
	}
	Chunk(w, json.RawMessage("{}"), cmp.Or(reply.Reason, finish))
	event(w, fmt.Appendf(nil, `{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, inputTokens, size/4+1))
	event(w, []byte("[DONE]"))
}
