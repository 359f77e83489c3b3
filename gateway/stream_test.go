package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
)

type stream struct {
	t     testing.TB
	lines *bufio.Reader
}

type event struct{ id, name, data string }

// stream opens a stream that lasts as long as the test.
func (s *site) stream(request, body string, headers ...string) *stream {
	s.T.Helper()
	got := s.open(request, body, headers...)
	s.T.Cleanup(func() { _ = got.Body.Close() })
	require.Equal(s.T, http.StatusOK, got.StatusCode)
	return &stream{s.T, bufio.NewReader(got.Body)}
}

func (s *stream) next() event {
	s.t.Helper()
	for fields := map[string]string{}; ; {
		line, err := s.lines.ReadString('\n')
		require.NoError(s.t, err)
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		if fields[name] = value; name == "data" {
			return event{fields["id"], fields["event"], value}
		}
	}
}

func TestARestartInMidStreamLosesAndRepeatsNothing(t *testing.T) {
	s := newSite(t)
	// The model says its next word only once the gateway has been replaced.
	words, restarted := strings.SplitAfter("one two three four five six seven eight", " "), make(chan struct{}, 100)
	s.Agent.Model = models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
		for _, word := range words {
			request.Stream(message.KindText, word)
			select {
			case <-restarted:
			case <-ctx.Done():
			}
		}
		return scripted.Say(strings.Join(words, ""))(request)
	})
	var got, want []onceward.Event
	cursor := s.Start().Send("go")
	session, err := s.remote(s.token).Follow(s.Ctx, cursor, func(e onceward.Event) {
		if got = append(got, e); e.Kind == store.EventText {
			if len(got)%2 == 0 {
				s.server.CloseClientConnections()
			}
			s.replace()
			restarted <- struct{}{}
		}
	})
	require.NoError(t, err)
	assert.Equal(t, onceward.Done, session.Status)
	_, err = s.Client.Follow(s.Ctx, cursor, func(e onceward.Event) { want = append(want, e) })
	require.NoError(t, err)
	require.Greater(t, len(want), len(words))
	assert.Equal(t, want, got)

	for seen := range want {
		next := s.stream("GET /v1/sessions/s1/events?after=0", "", bearer(s.token, "Last-Event-ID", fmt.Sprint(seen))...).next()
		assert.Equal(t, fmt.Sprint(seen+1), next.id)
		assert.Equal(t, want[seen], decode[onceward.Event](t, next.data))
	}
}

func TestAThousandStreamsAreHeldAndEachGetsEveryEvent(t *testing.T) {
	s := newSite(t, refund, scripted.Echo())
	ask, from := s.waiting(), s.Show().Cursor.After
	streams := make([]*stream, 1000)
	for n := range streams {
		streams[n] = s.stream(fmt.Sprint("GET /v1/sessions/s1/events?after=", from), "", bearer(s.token)...)
	}
	receipt, err := s.remote(s.token).Decide(s.Ctx, approval.Approve(ask.ID))
	require.NoError(t, err)
	require.True(t, receipt.Accepted, receipt.Reason)
	last := s.Wait().Cursor.After
	require.Greater(t, last, from)
	for _, stream := range streams {
		for seq := from + 1; seq <= last; seq++ {
			require.Equal(t, fmt.Sprint(seq), stream.next().id)
		}
	}
}
