package provider

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/onceward/onceward/models"
)

// ErrCut is a stream that ended without its closing event. No SDK reports one.
var ErrCut = errors.New("the model's stream ended before its response did")

// Providers agree on no code for these, so their words are matched.
var (
	overflow   = regexp.MustCompile(`(?i)context[_ ](length|size|window|limit)|prompt is too long|input is too long|exceeds the maximum number of tokens`)
	quota      = regexp.MustCompile(`(?i)insufficient_quota|spend_limit_reached|per[ _-]?day`)
	limited    = regexp.MustCompile(`rate_limit|insufficient_quota`)
	rejected   = regexp.MustCompile(`"(code|type)":\s*"(invalid_|authentication_|permission_|billing_|not_found_|image_|\w*_policy)`)
	statusCode = regexp.MustCompile(`"code":\s*"?([45]\d\d)\b`)
	retryDelay = regexp.MustCompile(`"retryDelay":\s*"([\d.]+s)"`)
)

// classify judges an error response by its status, its header and its body.
func classify(status int, header http.Header, body string) (models.Failure, time.Duration) {
	failure := models.Permanent
	switch {
	case status == http.StatusTooManyRequests && quota.MatchString(body):
	case status != http.StatusTooManyRequests && overflow.MatchString(body), status == http.StatusRequestEntityTooLarge:
		failure = models.Overflow
	case header.Get("X-Should-Retry") == "false":
	case header.Get("X-Should-Retry") == "true", status >= 500,
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		failure = models.Transient
	}
	var inBody time.Duration
	if match := retryDelay.FindStringSubmatch(body); match != nil {
		inBody, _ = time.ParseDuration(match[1])
	}
	return failure, cmp.Or(RetryAfter(header, time.Now()), inBody)
}

// impliedStatus is the status that an error event would have had, had it come
// before the stream began. One that says nothing known is the server's fault.
func impliedStatus(event string) int {
	switch code := statusCode.FindStringSubmatch(event); {
	case code != nil:
		status, _ := strconv.Atoi(code[1])
		return status
	case limited.MatchString(event):
		return http.StatusTooManyRequests
	case rejected.MatchString(event):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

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
