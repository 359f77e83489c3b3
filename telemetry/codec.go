package telemetry

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/converter"
)

const (
	// CodecPath is where a codec handler must be mounted. Give the Temporal UI and CLI
	// its URL, less the last slash.
	CodecPath = "/codec/"

	minSecret  = 32
	maxRequest = 16 << 20
	cookieName = "onceward_codec"
	signedIn   = 8 * time.Hour
)

// CodecOptions says who may use a codec endpoint.
type CodecOptions struct {
	// Secret is required, and has at least 32 characters. Whoever has it can decode every
	// tenant's payloads, so it is for operators, and is no gateway token.
	Secret string
	// Origins lists the Temporal UIs that may call from a browser, such as
	// "http://localhost:8233". Empty means none.
	Origins []string
}

type codecServer struct {
	CodecOptions
	codec http.Handler
}

// CodecHandler serves Temporal's codec protocol under CodecPath, for the codec that
// Client.Codec returns. The CLI sends the secret as a bearer token. The UI cannot, so a
// person enters it at /codec/login, for a cookie that lasts eight hours.
func CodecHandler(codec converter.PayloadCodec, options CodecOptions) (http.Handler, error) {
	if codec == nil {
		return nil, errors.New("a codec endpoint has nothing to decode; set ONCEWARD_ENCRYPTION_KEYS")
	}
	if len(options.Secret) < minSecret {
		return nil, fmt.Errorf("the codec secret needs at least %d characters; make one with: openssl rand -hex 32", minSecret)
	}
	for _, origin := range options.Origins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("%q is not an origin; write it as http://localhost:8233, with no path and no wildcard", origin)
		}
	}
	s, mux := &codecServer{options, converter.NewPayloadCodecHTTPHandler(codec)}, http.NewServeMux()
	mux.HandleFunc(CodecPath+"encode", s.convert)
	mux.HandleFunc(CodecPath+"decode", s.convert)
	mux.HandleFunc("GET "+CodecPath+"login", func(w http.ResponseWriter, _ *http.Request) { page(w, http.StatusOK, loginForm) })
	mux.Handle("POST "+CodecPath+"login", http.NewCrossOriginProtection().Handler(http.HandlerFunc(s.login)))
	return http.MaxBytesHandler(mux, maxRequest), nil
}

func (s *codecServer) convert(w http.ResponseWriter, r *http.Request) {
	origin, header := r.Header.Get("Origin"), w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Vary", "Origin")
	fromUI := slices.Contains(s.Origins, origin)
	if fromUI {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
		header.Set("Access-Control-Allow-Methods", http.MethodPost)
		header.Set("Access-Control-Allow-Headers", "Authorization, Authorization-Extras, Content-Type, X-Namespace")
	}
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case origin != "" && !fromUI:
		http.Error(w, "This origin may not use the codec.", http.StatusForbidden)
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case bearer && s.isSecret(token), fromUI && s.hasPass(r):
		s.codec.ServeHTTP(w, r)
	default:
		header.Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Send the codec secret as a bearer token, or sign in at "+CodecPath+"login.", http.StatusUnauthorized)
	}
}

func (s *codecServer) mac(text string) string {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// isSecret takes the same time whatever the guess has in common with the secret.
func (s *codecServer) isSecret(guess string) bool {
	return hmac.Equal([]byte(s.mac(guess)), []byte(s.mac(s.Secret)))
}

// pass is the cookie's value. It holds no state, so any worker with the secret honours it,
// and a new secret ends it.
func (s *codecServer) pass(expires int64) string {
	return fmt.Sprintf("%d.%s", expires, s.mac(fmt.Sprint("pass until ", expires)))
}

func (s *codecServer) hasPass(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(cookieName), func(cookie *http.Cookie) bool {
		until, _, _ := strings.Cut(cookie.Value, ".")
		expires, err := strconv.ParseInt(until, 10, 64)
		return err == nil && time.Now().Unix() < expires && hmac.Equal([]byte(cookie.Value), []byte(s.pass(expires)))
	})
}

func (s *codecServer) login(w http.ResponseWriter, r *http.Request) {
	if !s.isSecret(r.PostFormValue("secret")) {
		page(w, http.StatusUnauthorized, "<p>That is not the secret.</p>"+loginForm)
		return
	}
	cookie := &http.Cookie{
		Name: cookieName, Value: s.pass(time.Now().Add(signedIn).Unix()), Path: CodecPath, MaxAge: int(signedIn.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
	}
	// Over TLS the UI may be on another site. The check of its origin still holds.
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		cookie.Secure, cookie.SameSite = true, http.SameSiteNoneMode
	}
	http.SetCookie(w, cookie)
	page(w, http.StatusOK, "<p>You are signed in for eight hours. Reload the Temporal UI.</p>")
}

const loginForm = `<form method="post"><label>Codec secret <input type="password" name="secret" required autofocus></label> <button>Sign in</button></form>`

func page(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; form-action 'self'; frame-ancestors 'none'")
	w.WriteHeader(status)
	fmt.Fprint(w, `<!doctype html><html lang="en"><title>Onceward codec</title><h1>Onceward codec</h1>`, body)
}
