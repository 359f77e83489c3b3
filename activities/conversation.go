package activities

import (
	"context"
	"encoding/json"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/compact"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// cachedConversations is how many sessions' windows a worker keeps in memory.
const cachedConversations = 64

// conversations caches what models see of sessions, so that a step reads only what is
// new. An entry's ID is a hash of everything up to it, so a cached one is never stale.
type conversations struct {
	cache *lru.Cache[string, conversation]
}

type conversation struct {
	head string
	compact.Window
}

func newConversations() *conversations {
	cache, _ := lru.New[string, conversation](cachedConversations) // It fails only for a size below one.
	return &conversations{cache}
}

// load returns the session's window as of its head.
func (c *conversations) load(ctx context.Context, st *store.Store, s *store.Session, agent *catalog.Agent) (compact.Window, error) {
	cached, _ := c.cache.Get(s.Incarnation)
	window, err := store.Read(ctx, st, s.ID, func(tx *store.Tx) compact.Window {
		return compact.Load(tx.Walk(s, s.Head), cached.head, cached.Window, compact.Limits(agent.ContextTokens))
	})
	if err == nil {
		c.cache.Add(s.Incarnation, conversation{s.Head, window})
	}
	return window, err
}

// readMore is the tool with which a model pages through what was cut.
func (a *Activities) readMore() tools.Spec {
	type page struct {
		Ref    string `json:"ref" jsonschema:"The ref from the note where the text was cut."`
		Offset int    `json:"offset" jsonschema:"The byte to start at."`
	}
	input, _ := tools.SchemaFor[page]() // It has a schema.
	return tools.Spec{
		Name: catalog.ReadMore, Description: "Read on in a long result or message that was cut.", Effect: tools.ReadOnly, Input: input,
		Accept: func(arguments json.RawMessage) error { return json.Unmarshal(arguments, new(page)) },
		Run: func(ctx context.Context, call tools.Call) (none rawResult, err error) {
			var in page
			_ = json.Unmarshal(call.Arguments, &in) // Accept has.
			var m *message.Message
			var limits compact.Sizes
			err = a.Store.View(store.WithTenant(ctx, call.Tenant), call.Session, func(tx *store.Tx) error {
				if s := tx.Session(); s != nil && a.Agent.Sub(s.Agent) != nil {
					m, limits = store.Blob[message.Message](tx, s, in.Ref), compact.Limits(a.Agent.Sub(s.Agent).ContextTokens)
				}
				return nil
			})
			if err != nil {
				return none, err
			}
			if m == nil {
				return none, tools.Refuse(fmt.Errorf("nothing has the ref %q", text.Head(in.Ref, 80)))
			}
			shown, err := compact.Page(*m, in.Ref, in.Offset, limits)
			if err != nil {
				return none, tools.Refuse(err)
			}
			return rawResult{Parts: []message.Part{message.Text(shown)}}, nil
		},
	}
}
