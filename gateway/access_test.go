package gateway_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
)

// operations lists every route under /v1 that openapi.json describes, as in "GET /v1/me".
func (s *site) operations() (all []string) {
	document := decode[struct{ Paths map[string]map[string]any }](s.T, s.do("GET /openapi.json", "").body)
	for path, methods := range document.Paths {
		for method := range methods {
			if !strings.HasPrefix(path, "/auth/") {
				all = append(all, strings.ToUpper(method)+" "+path)
			}
		}
	}
	require.Greater(s.T, len(all), 15)
	return slices.Sorted(slices.Values(all))
}

// aim returns a well-formed request for an operation, about the site's session.
func (s *site) aim(operation, interrupt string) (request, body string) {
	request = strings.NewReplacer("{session}", s.Session, "{interrupt}", interrupt, "{agent}", s.Agent.Name, "{name}", "report.html").Replace(operation)
	return request, map[string]string{
		"POST /v1/sessions":                        `{"session":"s1","text":"hi"}`,
		"POST /v1/sessions/{session}/messages":     `{"text":"hi"}`,
		"POST /v1/interrupts/{interrupt}/decision": `{"action":"approve"}`,
		"POST /v1/agents/{agent}/ag-ui":            `{"threadId":"s1","runId":"r"}`,
	}[operation]
}

func TestEveryRouteNeedsACredentialAndHidesOtherTenants(t *testing.T) {
	s := newSite(t, scripted.Call("report", "{}"), refund)
	other := s.newToken(onceward.WithTenant(s.Ctx, s.Agent.Name+"-other"), "alice", both...)
	ask, before := s.waiting(), s.Show()

	asOther := func() map[string]response {
		answers := map[string]response{}
		for _, operation := range s.operations() {
			request, body := s.aim(operation, ask.ID)
			got := s.do(request, body, bearer(other)...)
			got.header.Del("Date")
			answers[operation] = got
		}
		return answers
	}
	hidden := asOther()
	for _, operation := range s.operations() {
		request, body := s.aim(operation, ask.ID)
		for _, headers := range [][]string{nil, bearer(s.token + "x"), {"Authorization", "Basic " + s.token}} {
			got := s.do(request, body, headers...)
			assert.Equal(t, http.StatusUnauthorized, got.status, operation)
			assert.Equal(t, "application/problem+json", got.header.Get("Content-Type"), operation)
		}
		if strings.Contains(operation, "{") {
			assert.Equal(t, http.StatusNotFound, hidden[operation].status, operation)
		}
		if path, isGet := strings.CutPrefix(request, "GET "); isGet {
			assert.Equal(t, http.StatusOK, s.do(request, "", bearer(s.token)...).status, operation)
			assert.Equal(t, http.StatusOK, s.do("HEAD "+path, "", bearer(s.token)...).status, operation)
		}
	}
	assert.Equal(t, http.StatusMethodNotAllowed, s.do("GET /v1/interrupts/"+ask.ID+"/decision?action=approve", "", bearer(s.token)...).status)
	inbox := s.stream("GET /v1/inbox", "", bearer(other)...)
	assert.JSONEq(t, `{"items":[]}`, inbox.next().data)
	assert.Equal(t, before, s.Show(), "none of those requests may change anything")

	s.Follow(s.Client.Cancel(s.Ctx, s.Session))
	s.Until(func(s *onceward.Session) bool { return s.Status == onceward.Cancelled })
	require.NoError(t, s.Client.Delete(s.Ctx, s.Session))
	assert.Equal(t, asOther(), hidden, "another tenant's session must look like none")
}

func TestUsingAndApprovingAreSeparateRights(t *testing.T) {
	s := newSite(t, refund, scripted.Echo())
	ask := s.waiting()
	user, approver := s.newToken(s.Ctx, "app", onceward.RightUse), s.newToken(s.Ctx, "bob", onceward.RightApprove)
	for _, operation := range s.operations() {
		lacking := approver
		if strings.HasSuffix(operation, "/decision") {
			lacking = user
		}
		if request, body := s.aim(operation, ask.ID); !strings.HasPrefix(request, "GET") {
			assert.Equal(t, http.StatusForbidden, s.do(request, body, bearer(lacking)...).status, operation)
		}
	}
	decision := "POST /v1/interrupts/" + ask.ID + "/decision"
	for _, field := range []string{`"for":{"name":"carol"}`, `"signature":"x"`, `"time":"2030-01-01T00:00:00Z"`, `"tenant":"x"`} {
		assert.Equal(t, http.StatusUnprocessableEntity, s.do(decision, `{"action":"approve",`+field+`}`, bearer(approver)...).status, field)
	}
	outsider, _, err := s.Client.NewToken(s.Ctx, onceward.Grant{Person: approval.Person{Name: "dave"}, Rights: both})
	require.NoError(t, err)
	refused := s.do(decision, `{"action":"approve"}`, bearer(outsider)...)
	assert.Equal(t, http.StatusConflict, refused.status)
	assert.Contains(t, refused.body, "dave is not an approver")
	assert.Empty(t, s.Shop.Refunds())

	receipt := decode[struct{ Receipt onceward.Receipt }](t, s.do(decision, `{"action":"approve"}`, bearer(approver)...).body).Receipt
	assert.Equal(t, []string{"bob", "gateway"}, []string{receipt.By, receipt.Via})
	s.Wait()
	export, err := s.Client.Export(s.Ctx, s.Session)
	require.NoError(t, err)
	keys, err := s.Client.Keys(s.Ctx)
	require.NoError(t, err)
	verified, err := audit.Verify(jsonx.Must(export), keys)
	require.NoError(t, err)
	assert.Equal(t, []string{"gateway"}, verified.Gateways)
}

func TestARevokedGatewayKeyStaysRevoked(t *testing.T) {
	s := newSite(t, refund)
	s.Start()
	ask := s.run(s.remote(s.token), s.Session).Pending[0]
	_, err := s.Client.RevokeKey(s.Ctx, onceward.DefaultGateway)
	require.NoError(t, err)
	s.replace()
	receipt, err := s.remote(s.token).Decide(s.Ctx, approval.Approve(ask.ID))
	require.NoError(t, err)
	assert.Contains(t, receipt.Reason, "revoked")
	assert.Empty(t, s.Shop.Refunds())
}

func TestALinkSignsInOnceAndTheCookieStaysOnItsSite(t *testing.T) {
	s := newSite(t)
	link, _, err := s.Client.NewToken(s.Ctx, onceward.Grant{Person: approval.Person{Name: "bob"}, Rights: both, Kind: store.TokenLink})
	require.NoError(t, err)
	assert.Equal(t, http.StatusUnauthorized, s.do("GET /v1/me", "", bearer(link)...).status)
	body := `{"token":"` + link + `"}`
	assert.Equal(t, http.StatusForbidden, s.do("POST /auth/sign-in", body, "Sec-Fetch-Site", "cross-site").status)
	signedIn := s.do("POST /auth/sign-in", body)
	assert.Contains(t, signedIn.header.Get("Set-Cookie"), "HttpOnly; SameSite=Strict")
	assert.Equal(t, http.StatusUnauthorized, s.do("POST /auth/sign-in", body).status)

	const chat = "https://chat.example.com"
	s.config.Origins = []string{chat}
	s.replace()
	cookie, message := []string{"Cookie", signedIn.cookie()}, `{"agent":"`+s.Agent.Name+`","text":"hi"}`
	for _, foreign := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", chat}} {
		assert.Equal(t, http.StatusForbidden, s.do("POST /v1/sessions", message, append(foreign, cookie...)...).status, foreign)
	}
	assert.Equal(t, http.StatusAccepted, s.do("POST /v1/sessions", message, append(cookie, "Sec-Fetch-Site", "same-origin")...).status)
	allowed := s.do("POST /v1/sessions", message, bearer(s.token, "Origin", chat)...)
	assert.Equal(t, http.StatusAccepted, allowed.status)
	assert.Equal(t, chat, allowed.header.Get("Access-Control-Allow-Origin"))

	s.do("POST /auth/sign-out", "", cookie...)
	assert.Equal(t, http.StatusUnauthorized, s.do("GET /v1/me", "", cookie...).status)

	s.config.URL = "https://agents.example.com"
	s.replace()
	assert.Regexp(t, "^__Host-.*; Secure", s.do("POST /auth/sign-in", `{"token":"`+s.token+`"}`).header.Get("Set-Cookie"))
}

func TestRevocationAndExpiryEndStreamsAndCookies(t *testing.T) {
	s := newSite(t)
	brief, _, err := s.Client.NewToken(s.Ctx, onceward.Grant{Person: approval.Person{Name: "bob"}, Rights: both, Life: time.Nanosecond})
	require.NoError(t, err)
	_, err = s.remote(brief).Identity(s.Ctx)
	require.ErrorIs(t, err, onceward.ErrDenied)

	s.Send("go")
	cookie := s.do("POST /auth/sign-in", `{"token":"`+s.token+`"}`).cookie()
	streams := []*stream{s.stream("GET /v1/sessions/s1/events", "", "Cookie", cookie), s.stream("GET /v1/sessions/s1/events", "", bearer(s.token)...)}
	token, err := s.Client.VerifyToken(s.Ctx, s.token, store.TokenAPI)
	require.NoError(t, err)
	_, err = s.Client.RevokeToken(s.Ctx, token.ID)
	require.NoError(t, err)
	for _, stream := range streams {
		last := stream.next()
		assert.Equal(t, "problem", last.name)
		assert.Contains(t, last.data, `"status":401`)
	}
	assert.Equal(t, http.StatusUnauthorized, s.do("GET /v1/me", "", "Cookie", cookie).status)
}

func TestLimits(t *testing.T) {
	s := newSite(t)
	s.config.Limits = gateway.Limits{Message: 1000, Streams: 2, StreamsPerPerson: 1}
	s.replace()
	create := func(agent, text string) response {
		return s.do("POST /v1/sessions", `{"agent":"`+agent+`","text":"`+text+`"}`, bearer(s.token, "Idempotency-Key", "k")...)
	}
	assert.Equal(t, http.StatusRequestEntityTooLarge, create(s.Agent.Name, strings.Repeat("x", 1000)).status)
	assert.Contains(t, create("untold", "hi").body, "does not serve")
	assert.Equal(t, create(s.Agent.Name, "hi").body, create(s.Agent.Name, "hi").body, "a repeat finds the session that it made")
	assert.Equal(t, http.StatusUnprocessableEntity, s.do("GET /v1/sessions?limit=501", "", bearer(s.token)...).status)

	s.stream("GET /v1/inbox", "", bearer(s.token)...)
	assert.Equal(t, http.StatusTooManyRequests, s.do("GET /v1/inbox", "", bearer(s.token)...).status)
	s.stream("GET /v1/inbox", "", bearer(s.newToken(s.Ctx, "bob", both...))...)
	assert.Equal(t, http.StatusTooManyRequests, s.do("GET /v1/inbox", "", bearer(s.newToken(s.Ctx, "carol", both...))...).status)

	s.config.Limits = gateway.Limits{Rate: 1, Burst: 1}
	s.replace()
	for _, token := range []string{s.token, "wrong"} {
		for s.do("GET /v1/me", "", bearer(token)...).status != http.StatusTooManyRequests {
			require.NoError(t, s.Ctx.Err(), "the rate was never limited")
		}
	}
	assert.Equal(t, http.StatusOK, s.do("GET /v1/me", "", bearer(s.newToken(s.Ctx, "bob", both...))...).status)
}

func TestAnArtifactCannotRunScript(t *testing.T) {
	s := newSite(t, scripted.Call("report", "{}"), scripted.Echo())
	s.Start().Run("go")
	got := s.do("GET /v1/sessions/s1/artifacts/report.html", "", bearer(s.token)...)
	assert.Equal(t, hostilePage, got.body)
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox",
	} {
		assert.Contains(t, got.header.Get(name), want)
	}
}
