package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/models"
)

// DefaultIdleTimeout leaves a slow local model the time to read a long prompt.
const DefaultIdleTimeout = 5 * time.Minute

var transport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
}

// Exchange is the HTTP side of one step. It sits below the SDK, where all providers
// fail alike, and keeps what the SDKs drop: the header and body of an error.
// It follows no redirect, which would carry the key to another host.
type Exchange struct {
	// Key is blanked out of every error.
	Key string
	// Idle is how long the server may be silent; zero means DefaultIdleTimeout. It
	// counts bytes and not events, so a provider's pings keep the exchange waiting.
	Idle time.Duration
	// Extra is applied to the request's body as a JSON merge patch.
	Extra map[string]json.RawMessage

	failure *models.Error
}

// Client returns the HTTP client to give the SDK.
func (x *Exchange) Client() *http.Client { return &http.Client{Transport: x} }

// Fail classifies the error that ended the step. What went wrong on the wire comes
// before what the SDK made of it, and anything else is a stream that broke.
func (x *Exchange) Fail(err error) error {
	if known, ok := errors.AsType[*models.Error](err); ok {
		return known
	}
	return cmp.Or(x.failure, x.broken(err))
}

// Aborted classifies an error event that came in the middle of a stream.
func (x *Exchange) Aborted(event string) error {
	return x.refusal("the model's stream ended in an error", impliedStatus(event), nil, event)
}

func (x *Exchange) refusal(what string, status int, header http.Header, body string) *models.Error {
	failure, wait := classify(status, header, body)
	return &models.Error{Failure: failure, RetryAfter: wait, Err: fmt.Errorf("%s: %s", what, x.quote(body))}
}

// broken keeps err's chain unless that would keep the key too.
func (x *Exchange) broken(err error) *models.Error {
	if safe := x.quote(err.Error()); safe != err.Error() {
		err = errors.New(safe)
	}
	return &models.Error{Failure: models.Transient, Err: err}
}

// quote makes what a server said fit for an error: one short line, without the key.
func (x *Exchange) quote(said string) string {
	if x.Key != "" {
		said = strings.ReplaceAll(said, x.Key, "[redacted]")
	}
	return text.Cut(strings.Join(strings.Fields(said), " "), 1000)
}

// RoundTrip implements http.RoundTripper.
func (x *Exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	idle := cmp.Or(x.Idle, DefaultIdleTimeout)
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &stream{exchange: x, ctx: ctx, cancel: cancel, idle: idle}
	body.timer = time.AfterFunc(idle, func() { cancel(fmt.Errorf("the model server was silent for %s", idle)) })

	request = request.WithContext(ctx)
	if err := x.patch(request); err != nil {
		body.release()
		x.failure = &models.Error{Failure: models.Permanent, Err: fmt.Errorf("cannot add the extra fields: %w", err)}
		return nil, x.failure
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		x.failure = x.broken(fmt.Errorf("cannot reach the model server: %w", cmp.Or(context.Cause(ctx), err)))
		body.release()
		return nil, x.failure
	}
	body.source, response.Body = response.Body, body
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer body.Close()
	said, _ := io.ReadAll(io.LimitReader(body, 64<<10))
	x.failure = x.refusal(fmt.Sprint("HTTP ", response.StatusCode), response.StatusCode, response.Header, string(said))
	return nil, x.failure
}

func (x *Exchange) patch(request *http.Request) error {
	if len(x.Extra) == 0 {
		return nil
	}
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return err
	}
	extra, err := jsonx.Marshal(x.Extra)
	if err != nil {
		return err
	}
	body = merge(body, extra)
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	request.ContentLength = int64(len(body))
	return nil
}

// merge sets patch's members in target, at any depth. A null removes one.
func merge(target, patch json.RawMessage) json.RawMessage {
	var members, changes map[string]json.RawMessage
	if json.Unmarshal(patch, &changes) != nil || json.Unmarshal(target, &members) != nil || members == nil {
		return patch
	}
	for name, change := range changes {
		if string(change) == "null" {
			delete(members, name)
		} else {
			members[name] = merge(members[name], change)
		}
	}
	return jsonx.Must(members)
}

// stream is a response's body, under the idle timer.
type stream struct {
	source   io.ReadCloser
	exchange *Exchange
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	idle     time.Duration
}

// Read shows the SDK a failure as the end of the stream, because Gemini's would
// print it. The adapter then misses its closing event, and Fail gives the cause.
func (s *stream) Read(p []byte) (int, error) {
	s.timer.Reset(s.idle)
	n, err := s.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.exchange.failure = s.exchange.broken(fmt.Errorf("%w: %w", ErrCut, cmp.Or(context.Cause(s.ctx), err)))
		err = io.EOF
	}
	return n, err
}

func (s *stream) Close() error {
	defer s.release()
	return s.source.Close()
}

func (s *stream) release() {
	s.timer.Stop()
	s.cancel(nil)
}
