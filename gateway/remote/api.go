package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/message"
)

const (
	sessions   = "sessions"
	interrupts = "interrupts"
	// margin is how long before a deadline the gateway is asked to answer, and minWait the
	// least that it waits for a verdict.
	margin, minWait = time.Second, 500 * time.Millisecond
)

// Identity is who a token stands for, and which agents the gateway serves.
type Identity = rest.Identity

// Identity asks the gateway who the token stands for.
func (c *Client) Identity(ctx context.Context) (*Identity, error) {
	return call[*Identity](ctx, c, get("me"))
}

// Send is [onceward.Client.Send]. The message's Source is not sent.
func (c *Client) Send(ctx context.Context, m onceward.Message) (onceward.Cursor, error) {
	// JSON and HTTP would each mend these in silence.
	if !utf8.ValidString(m.Text + " " + m.Session) {
		return onceward.Cursor{}, invalid("the message is not UTF-8 text")
	}
	if m.RequestID != strings.TrimSpace(m.RequestID) || strings.ContainsFunc(m.RequestID, unicode.IsControl) {
		return onceward.Cursor{}, invalid("a request ID is visible text, with no space at an end")
	}
	r := post(rest.Opening{Session: m.Session, Said: rest.Said{Agent: m.Agent, Text: m.Text, Files: m.Files, Interrupt: m.Interrupt}}, sessions)
	r.key = cmp.Or(m.RequestID, strings.ToLower(rand.Text()))
	return call[onceward.Cursor](ctx, c, r)
}

// Undo is [onceward.Client.Undo].
func (c *Client) Undo(ctx context.Context, u onceward.Undo) (onceward.Cursor, error) {
	return call[onceward.Cursor](ctx, c, post(rest.Writes{Call: u.Call, Turn: u.Turn}, sessions, u.Session, "undo"))
}

// Cancel is [onceward.Client.Cancel].
func (c *Client) Cancel(ctx context.Context, session string) (onceward.Cursor, error) {
	return call[onceward.Cursor](ctx, c, post(nil, sessions, session, "cancel"))
}

// CloseSession is [onceward.Client.CloseSession].
func (c *Client) CloseSession(ctx context.Context, session string) (onceward.Cursor, error) {
	return call[onceward.Cursor](ctx, c, post(nil, sessions, session, "close"))
}

// Fork is [onceward.Client.Fork].
func (c *Client) Fork(ctx context.Context, f onceward.Fork) (*onceward.Summary, error) {
	return call[*onceward.Summary](ctx, c, post(rest.Branch{Turn: f.Turn, As: f.As}, sessions, f.Session, "fork"))
}

// Delete is [onceward.Client.Delete].
func (c *Client) Delete(ctx context.Context, session string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: []string{sessions, session}})
	return err
}

// Session is [onceward.Client.Session].
func (c *Client) Session(ctx context.Context, id string) (*onceward.Session, error) {
	return call[*onceward.Session](ctx, c, get(sessions, id))
}

// Summary is [onceward.Client.Summary].
func (c *Client) Summary(ctx context.Context, id string) (*onceward.Summary, error) {
	return call[*onceward.Summary](ctx, c, get(sessions, id, "summary"))
}

// Sessions is [onceward.Client.Sessions].
func (c *Client) Sessions(ctx context.Context, agent string, page onceward.Page) ([]onceward.Summary, error) {
	return list[onceward.Summary](ctx, c, get(sessions).with("agent", agent), page)
}

// Artifact is [onceward.Client.Artifact].
func (c *Client) Artifact(ctx context.Context, session, name string, version int) (*message.Media, error) {
	response, err := c.open(ctx, get(sessions, session, "artifacts", name).with("version", strconv.Itoa(version)))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return &message.Media{Type: response.Header.Get(rest.MediaTypeHeader), Name: name, Data: data}, nil
}

// Pending is [onceward.Client.Pending].
func (c *Client) Pending(ctx context.Context, f onceward.Filter) ([]onceward.Interrupt, error) {
	r := get(interrupts).with("session", f.Session).with("agent", f.Agent).with("tool", f.Tool).with("kind", string(f.Kind))
	return list[onceward.Interrupt](ctx, c, r, f.Page)
}

// Interrupt is [onceward.Client.Interrupt].
func (c *Client) Interrupt(ctx context.Context, id string) (*onceward.Interrupt, error) {
	return call[*onceward.Interrupt](ctx, c, get(interrupts, id))
}

// Decide is [onceward.Client.Decide], for a decision that the gateway signs. It waits for a
// verdict until just before ctx's deadline, and for a minute at most. The error is
// ErrNotJudged only if the gateway has said that the decision is stored.
func (c *Client) Decide(ctx context.Context, d approval.Decision) (*onceward.Receipt, error) {
	if d.Signature != "" || d.For != nil {
		return nil, invalid("a gateway signs for the holder of the token, and takes no decision that is signed or is for another")
	}
	wait := rest.MaxWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = max(minWait, min(wait, time.Until(deadline)-margin))
	}
	r := post(rest.Answer{Action: d.Action, Payload: d.Payload, Reason: d.Reason}, interrupts, d.Interrupt, "decision")
	verdict, err := call[rest.Verdict](ctx, c, r.with("wait_ms", strconv.FormatInt(wait.Milliseconds(), 10)))
	if refusal, ok := errors.AsType[*rest.Problem](err); ok && refusal.Receipt != nil {
		return refusal.Receipt, nil
	}
	if err == nil && verdict.Receipt == nil {
		err = onceward.ErrNotJudged
	}
	return verdict.Receipt, err
}
