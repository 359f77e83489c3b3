package activities

import (
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// cachedConversations is how many sessions' messages a worker keeps in memory.
const cachedConversations = 128

// conversations caches transcripts, so that a step reads only what is new. An
// entry's ID is a hash of everything up to it, so a cached one is never stale.
type conversations struct {
	cache *lru.Cache[string, conversation]
}

type conversation struct {
	head     string
	messages []message.Message
}

func newConversations() *conversations {
	cache, _ := lru.New[string, conversation](cachedConversations) // It fails only for a size below one.
	return &conversations{cache}
}

// load returns the session's messages up to its head.
func (c *conversations) load(ctx context.Context, st *store.Store, s *store.Session) ([]message.Message, error) {
	cached, _ := c.cache.Get(s.Incarnation)
	var known, fresh []message.Message
	err := st.View(ctx, s.ID, func(tx *store.Tx) error {
		for entry := range tx.Walk(s, s.Head) {
			if entry.ID == cached.head {
				known = cached.messages
				break
			}
			fresh = append(fresh, entry.Message)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(fresh)
	messages := slices.Concat(known, fresh)
	c.cache.Add(s.Incarnation, conversation{s.Head, messages})
	return messages, nil
}
