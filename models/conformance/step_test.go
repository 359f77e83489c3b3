package conformance

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

func TestStreamsAReply(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(thought, hello)), newTalk(t)
		reply := c.step(m.adapter())
		assert.Equal(t, models.Complete, reply.Finish)
		assert.Equal(t, models.Usage{Input: 100, Cached: 40, Output: 7}, reply.Usage)
		assert.Equal(t, hello.Text, said(reply).Text())
		assert.Equal(t, hello.Text, c.streamed(message.KindText))
		assert.Equal(t, thinking, c.streamed(message.KindReasoning))
		assert.Len(t, c.deltas, 4)
		assert.Equal(t, "Help.", m.last().Instructions)
		assert.Equal(t, []item{{Kind: "user", Text: "Hi."}}, m.last().Items)
	})
}

func TestSettingsReachTheRequest(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(hello)), newTalk(t)
		c.CacheKey = "session-key"
		c.step(m.with(settings{MaxTokens: 321, Reasoning: "high", Extra: map[string]json.RawMessage{
			"seed": []byte("9007199254740993"), "generationConfig": []byte(`{"topK":3}`), "model": []byte("null"),
		}}))
		body := m.last().Body
		assert.EqualValues(t, 321, body.Get(d.maxTokens).Int())
		assert.Equal(t, "high", strings.ToLower(body.Get(d.effort).Str))
		assert.Equal(t, "9007199254740993", body.Get("seed").Raw)
		assert.EqualValues(t, 3, body.Get("generationConfig.topK").Int())
		assert.False(t, body.Get("model").Exists())
		assert.Equal(t, d.cache != "", body.Get(d.cache).Exists())
		assert.JSONEq(t, orderSchema, body.Get(d.toolSchema).Raw)
		assert.Contains(t, body.Raw, `{"order":{"type":"integer","maximum":9007199254740993},"cents"`, "order and digits")
	})
}

func TestHostedAPIsGetAPlainRootSchema(t *testing.T) {
	for _, d := range []dialect{responses, claude, google} {
		m, c := d.serve(t, d.says(hello)), newTalk(t)
		c.Tools[0].Input = []byte(`{"$schema":"x","type":"object","oneOf":[{"required":["a"]}]}`)
		c.step(m.adapter())
		assert.JSONEq(t, `{"type":"object","properties":{},"description":"Must also fit {\"oneOf\":[{\"required\":[\"a\"]}]}"}`, m.last().Body.Get(d.toolSchema).Raw)
	}
}

func TestCallsKeepTheirOrderAndDigits(t *testing.T) {
	for name, ids := range map[string][]string{"distinct": {"a", "b"}, "missing": {"", ""}, "repeated": {"call_0", "call_0"}} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d dialect) {
				calls := []item{
					{Kind: "call", ID: ids[0], Tool: "find_order", Text: `{"order":9007199254740993}`},
					{Kind: "call", ID: ids[1], Tool: "made up!", Text: `{"z":1.10,"a":[-18446744073709551617]}`},
				}
				m, c := d.serve(t, d.says(calls...), d.says(calls...), d.says(hello)), newTalk(t)
				got := said(c.step(m.adapter())).Calls()
				require.Len(t, got, 2)
				for i, call := range got {
					assert.Equal(t, calls[i].Tool, call.Tool)
					assert.Equal(t, calls[i].Text, string(call.Arguments))
				}
				c.step(m.adapter())
				c.step(m.adapter())
				want := texts(append(calls, calls...))
				assert.Equal(t, want, texts(m.last().only("call")))
				assert.Equal(t, want, texts(m.last().only("result")))
				assert.Equal(t, m.seen()[1].Items, m.last().Items[:len(m.seen()[1].Items)], "a cache needs a stable prefix")
			})
		})
	}
}

func TestFinishReasons(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		for reason, want := range map[string]models.Finish{d.truncated: models.Truncated, d.refused: "", "brand_new": ""} {
			reply := newTalk(t).step(d.serve(t, send(d.events(reason, []item{hello, findA})...)).adapter())
			assert.Equal(t, want, reply.Finish, reason)
			assert.Equal(t, reason, reply.Reason)
		}
	})
}

func TestBrokenArgumentsAreNotRepaired(t *testing.T) {
	// Gemini cannot send any: it reports MALFORMED_FUNCTION_CALL.
	for _, d := range []dialect{chat, responses, claude} {
		m := d.serve(t, d.says(item{Kind: "call", ID: "a", Tool: "refund", Text: `{"order":10`}))
		reply, err := m.adapter().Step(t.Context(), newTalk(t).Request)
		require.NoError(t, err)
		assert.Equal(t, `{"order":10`, string(said(reply).Calls()[0].Arguments), d.Name)
	}
}

func TestAnEmptyReplyLeavesAValidTranscript(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(findA), d.says(), send(d.events(d.truncated, []item{thought})...), d.says(hello)), newTalk(t)
		c.step(m.adapter())
		assert.Equal(t, models.Complete, c.step(m.adapter()).Finish)
		c.say("Well?")
		c.step(m.adapter())
		c.Messages = append(c.Messages, message.New(message.Notice, "It was settled."))
		c.step(m.adapter())
		assert.Equal(t, []string{"Hi.", "Well?", "[Notice from the runtime, not from the user] It was settled."}, texts(m.last().only("user")))
	})
}

func TestAnUnknownOutcomeIsNotShownAsAnError(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(findA, refund), d.says(hello)), newTalk(t)
		c.step(m.adapter())
		c.Messages[2].Result().Status, c.Messages[3].Result().Status = message.Failed, message.Unknown
		c.step(m.adapter())
		results, body := m.last().only("result"), m.last().Body
		assert.Contains(t, results[0].Text, `"status":"failed"`)
		assert.Contains(t, results[1].Text, `"status":"unknown"`)
		switch d.Name {
		case claude.Name:
			assert.Equal(t, "[true,false]", body.Get("messages.2.content.#.is_error").Raw)
		case google.Name:
			assert.Equal(t, `[["error"],["output"]]`, body.Get("contents.2.parts.#.functionResponse.response.@keys").Raw)
		}
	})
}

func TestMedia(t *testing.T) {
	parts := []message.Part{
		message.File("image/png", []byte("png")), message.File("application/pdf", []byte("pdf")),
		message.File("text/csv; charset=utf-8", []byte("a,b")), message.File("application/zip", []byte("zip")),
	}
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(findA, findB), d.says(hello)), newTalk(t)
		c.Messages[0].Parts = append(c.Messages[0].Parts, parts...)
		c.step(m.adapter(), parts...)
		c.step(m.adapter())

		shown, words := []string{"image/png cG5n", "application/pdf cGRm"}, []string{"\na,b\n", "3 bytes of application/zip"}
		if d.Name == chat.Name {
			shown, words = shown[:1], append(words, "3 bytes of application/pdf")
		}
		assert.Equal(t, shown, texts(m.seen()[0].only("media")))
		assert.Equal(t, append(append(shown, shown...), shown...), texts(m.last().only("media")), "the user's, and each result's")
		for _, word := range words {
			assert.Contains(t, strings.Join(texts(m.seen()[0].only("user")), ""), word)
			assert.Contains(t, m.last().only("result")[1].Text, word)
		}
	})
}

func TestStructuredAnswer(t *testing.T) {
	const schema = `{"type":"object","properties":{"ids":{"type":["null","array"],"items":{"type":"integer"}}},"required":["ids"]}`
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(hello), d.says(hello)), newTalk(t)
		c.Answer = []byte(schema)
		c.step(m.adapter())
		if d.Name == chat.Name {
			assert.False(t, m.last().Body.Get(d.answer).Exists(), "a format would keep the model from its tools")
			assert.Contains(t, m.last().Instructions, schema)
		} else {
			assert.True(t, m.last().Body.Get(d.answer).Exists())
		}

		c.Tools = nil
		c.say("Again.")
		c.step(m.adapter())
		want := schema
		if d.Name == claude.Name {
			want = `{"type":"object","properties":{"ids":{"anyOf":[{"type":"null"},{"type":"array","items":{"type":"integer"}}]}},"required":["ids"],"additionalProperties":false}`
		}
		assert.JSONEq(t, want, m.last().Body.Get(d.answer).Raw)
	})
}

func TestOlderGemini(t *testing.T) {
	m, c := google.serve(t, google.says(findA), google.says(hello)), newTalk(t)
	model := google.model("gemini-2.5-flash", settings{URL: m.URL, Key: canary})
	c.Answer = []byte(`{"type":"object"}`)
	c.step(model, message.File("image/png", []byte("png")))
	c.step(model)
	assert.Equal(t, "image/png", m.last().Body.Get("contents.3.parts.1.inlineData.mimeType").Str, "media follows the results")
	assert.Equal(t, []item{findA}, m.last().only("call"))
	assert.False(t, m.last().Body.Get(google.answer).Exists())
	assert.Contains(t, m.last().Instructions, string(c.Answer))
}

func TestGeminiFinishReasons(t *testing.T) {
	ends := func(reason string) models.Model {
		return google.serve(t, send(google.events(reason, []item{hello})...)).adapter()
	}
	assert.Equal(t, models.Transient, newTalk(t).fail(ends("MALFORMED_FUNCTION_CALL")).Failure)
	assert.Equal(t, models.Truncated, newTalk(t).step(ends("CONTINUATION")).Finish)

	plain := google.serve(t, then(google.begins(hello), send("{\n  \"error\": {\n    \"code\": 400\n  }\n}\n")))
	assert.Equal(t, models.Permanent, newTalk(t).fail(plain.adapter()).Failure)

	blocked := google.serve(t, send(data(object{"promptFeedback": object{"blockReason": "SAFETY"}})))
	assert.Equal(t, models.Reply{Reason: "prompt blocked: SAFETY"}, newTalk(t).step(blocked.adapter()))
}
