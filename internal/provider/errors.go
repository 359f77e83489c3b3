// Package provider holds what all model adapters share: how failures are
// classified, how a silent stream is noticed, and how calls are named.
package provider

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/models"
)

// Providers agree on no code for these, so their words are matched.
var (
	overflow = regexp.MustCompile(`(?i)context[_ ](length|size|window)|prompt is too long|input is too long|exceeds the maximum number of tokens`)
	quota    = regexp.MustCompile(`(?i)insufficient_quota|spend_limit_reached|per[ _-]?day`)
)

// Refusal classifies an HTTP error response. The detail is the provider's code and
// message; the secrets are blanked out of it.
func Refusal(status int, header http.Header, detail string, secrets ...string) *models.Error {
	failure := models.Permanent
	switch {
	case status == http.StatusTooManyRequests && quota.MatchString(detail):
	case status != http.StatusTooManyRequests && overflow.MatchString(detail), status == http.StatusRequestEntityTooLarge:
		failure = models.Overflow
	case header.Get("X-Should-Retry") == "false":
	case header.Get("X-Should-Retry") == "true", status >= 500,
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		failure = models.Transient
	}
	for _, secret := range secrets {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "[redacted]")
		}
	}
	return &models.Error{
		Failure: failure, RetryAfter: RetryAfter(header, time.Now()),
		Err: fmt.Errorf("HTTP %d: %s", status, text.Cut(strings.TrimSpace(detail), 1000)),
	}
}

// Broken classifies a failure to connect, or a stream that ended before its time.
func Broken(err error) *models.Error { return &models.Error{Failure: models.Transient, Err: err} }

// RetryAfter reads the wait that a response asks for. Zero means none.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	const longest = 365 * 24 * time.Hour
	for _, form := range []struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(header.Get(form.name), 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(form.unit), float64(longest)))
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return min(max(at.Sub(now), 0), longest)
	}
	return 0
}
