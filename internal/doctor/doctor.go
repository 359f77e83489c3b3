// Package doctor finds what is missing in a deployment, and says how to fix it.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/seal"
)

// patience bounds each request to Temporal or to the store.
const patience = 10 * time.Second

// Status is the result of a check.
type Status string

// With a Warning sessions still run. A check is Skipped if something that it needs is missing.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is what one check found.
type Finding struct {
	Check string `json:"check"`
	// Agent is set if the check is about one.
	Agent  string `json:"agent,omitempty"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Options says what to examine.
type Options struct {
	// Config must leave Temporal and the store to the environment.
	Config onceward.Config
	// Agents lists agent files.
	Agents []string
	// SkipModel checks a model's settings, and sends it no request.
	SkipModel bool
}

type exam struct {
	Options
	findings []Finding
	// agent is the one whose checks are running.
	agent string
	// client is nil if Connect failed, and temporal unless the namespace answers.
	client   *onceward.Client
	temporal client.Client
	embedded bool
}

// Examine runs every check that it can. One that fails does not stop the others.
func Examine(ctx context.Context, options Options) []Finding {
	e := &exam{Options: options}
	if e.checkStore(ctx); e.client != nil {
		defer e.client.Close()
		e.checkSigner(ctx)
	}
	release := e.checkTemporal(ctx)
	defer release()
	if len(e.Agents) == 0 {
		e.report("agent", Skipped, "no agent file is named, so approvers, workers and the model are not checked", "add --agent FILE")
	}
	for _, path := range e.Agents {
		e.checkAgent(ctx, path)
	}
	return e.findings
}

func (e *exam) report(check string, status Status, detail, fix string) {
	e.findings = append(e.findings, Finding{check, e.agent, status, detail, fix})
}

func (e *exam) pass(check, format string, args ...any) {
	e.report(check, OK, fmt.Sprintf(format, args...), "")
}

func (e *exam) checkStore(ctx context.Context) {
	kind, fix := "SQLite", "see that ONCEWARD_HOME is writable and that its disk has room"
	if os.Getenv("ONCEWARD_STORE") != "" {
		kind, fix = "PostgreSQL", "see that the server in ONCEWARD_STORE is up and has room, that the database exists, and that the user may create tables in it"
	}
	c, err := onceward.Connect(ctx, e.Config)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		e.client, err = c, c.CheckStore(ctx)
	}
	switch {
	case errors.As(err, new(seal.MissingKeyError)):
		e.report("encryption", Failed, err.Error(), "add that key to ONCEWARD_ENCRYPTION_KEYS, as the workers have it")
	case errors.Is(err, onceward.ErrInvalid):
		e.report("settings", Failed, err.Error(), "correct that setting; the store was not checked")
	case err != nil && strings.Contains(err.Error(), "upgrade Onceward"):
		e.report("store", Failed, err.Error(), "use the version that last opened it, or a later one")
	case err != nil:
		e.report("store", Failed, err.Error(), fix)
	case c.Codec() == nil:
		e.pass("store", "%s takes writes; nothing is encrypted", kind)
	default:
		e.pass("store", "%s takes writes; content and payloads are encrypted", kind)
	}
}

func (e *exam) checkSigner(ctx context.Context) {
	signer := e.client.Signer()
	if signer == nil {
		e.report("key", Warning, "you have no key, so you can send messages but not decide", `starter keys new NAME, then pass --key NAME or set ONCEWARD_KEY`)
		return
	}
	own := signer.Key()
	keys, err := e.client.Keys(ctx)
	if err != nil {
		e.report("key", Skipped, err.Error(), "")
		return
	}
	problem, fix := "", ""
	for _, key := range keys {
		if key.ID == own.ID && key.RevokedAt.IsZero() {
			e.pass("key", "you sign as %s, and the store trusts that key", key.Name)
			return
		} else if key.ID == own.ID {
			problem, fix = "is revoked", "starter keys new "+own.Name
		}
	}
	e.report("key", Failed, fmt.Sprintf("the key of %s %s", own.Name, cmp.Or(problem, "is not trusted by this store")), cmp.Or(fix, trustCommand(own)))
}
