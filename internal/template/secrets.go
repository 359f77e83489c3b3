package template

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/jsonx"
)

const (
	redacted = "[redacted]"
	// minSecret is the length from which a value is blanked out of what a tool
	// returns. To blank a shorter one would damage ordinary text.
	minSecret = 8
	// maxPlainPath is the longest path of a URL that is taken to hold no token.
	maxPlainPath = 20
)

var secretName = regexp.MustCompile(`(?i)auth|token|secret|passw|key|cookie|credential`)

// Conceal takes text for a secret if it is written out, with no placeholder, under
// a name such as Authorization or API_KEY.
func (s *Scope) Conceal(name, text string) {
	if words := strings.Fields(text); len(words) > 0 && secretName.MatchString(name) && !placeholder.MatchString(text) {
		s.hide(words[len(words)-1])
	}
}

// hide adds a secret, in each spelling in which a downstream is likely to echo it.
func (s *Scope) hide(value string) {
	if len(value) < minSecret || location(value) {
		return
	}
	quoted := string(jsonx.Must(value))
	quoted = quoted[1 : len(quoted)-1]
	for _, spelling := range []string{value, quoted, strings.ReplaceAll(quoted, "/", `\/`), url.QueryEscape(value), url.PathEscape(value)} {
		if !slices.Contains(s.secrets, spelling) {
			s.secrets = append(s.secrets, spelling)
		}
	}
	slices.SortStableFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		password, _ := u.User.Password()
		for _, piece := range []string{password, u.RawQuery, strings.TrimPrefix(u.Path, "/")} {
			s.hide(piece)
		}
	}
}

// location reports whether value is only a base URL or a file that exists. Results
// are full of those, and a model needs them whole.
func location(value string) bool {
	if filepath.IsAbs(value) {
		_, err := os.Stat(value) //nolint:gosec // The value is the operator's, and nothing is read.
		return err == nil
	}
	u, err := url.Parse(value)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.User == nil && u.RawQuery == "" && len(u.Path) <= maxPlainPath
}

// Redact blanks out the secrets that the scope has met, which a downstream may
// echo, in an error above all.
func (s *Scope) Redact(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	return text
}

// RedactHead is Redact for text that was cut short, perhaps inside a secret.
func (s *Scope) RedactHead(text string) string {
	text = s.Redact(text)
	for _, secret := range s.secrets {
		for n := len(secret) - 1; n >= minSecret/2; n-- {
			if head, cut := strings.CutSuffix(text, secret[:n]); cut {
				return head + redacted
			}
		}
	}
	return text
}

// RedactError is Redact for an error's text. The result wraps err.
func (s *Scope) RedactError(err error) error {
	if err == nil {
		return nil
	}
	return &redactedError{s.Redact(err.Error()), err}
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
