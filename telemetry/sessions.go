package telemetry

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/wire"
)

// lineage is what never changes about a session.
type lineage struct {
	tenant, session, agent string
	// parent is the session that delegated to this one, or nil.
	parent *lineage
}

// sessions remembers lineages, so that the store is read once for each.
type sessions struct {
	client *onceward.Client
	known  *lru.Cache[wire.Session, *lineage]
}

func newSessions(client *onceward.Client) *sessions {
	known, _ := lru.New[wire.Session, *lineage](4096) // Only a size below one fails.
	return &sessions{client, known}
}

// lookUp leaves the agent and the parent out while the store cannot be read.
func (s *sessions) lookUp(ctx context.Context, ref wire.Session) *lineage {
	if l, ok := s.known.Get(ref); ok {
		return l
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l, err := s.read(ctx, ref.Tenant, ref.ID)
	if err == nil {
		s.known.Add(ref, l)
	}
	return l
}

func (s *sessions) read(ctx context.Context, tenant, session string) (*lineage, error) {
	l := &lineage{tenant: tenant, session: session}
	summary, err := s.client.Summary(onceward.WithTenant(ctx, tenant), session)
	if err != nil {
		return l, err
	}
	if l.agent = summary.Agent; summary.Parent != "" {
		l.parent, err = s.read(ctx, tenant, summary.Parent)
	}
	return l, err
}
