package httptool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

// refusals lists the statuses that say that a write was not applied.
var refusals = []int{
	http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusUnprocessableEntity,
}

var (
	textType   = regexp.MustCompile(`^text/|^application/(.+\+)?(json|xml)$`)
	binaryType = regexp.MustCompile(`^(image|audio|video)/|^application/pdf$`)
)

// response is an answer whose body has been read.
type response struct {
	*http.Response
	// text is the body if that is text, and media the body if it is not.
	text  []byte
	media *message.Media
	// defect is why the body is not whole.
	defect error
}

func exchange(ctx context.Context, client *http.Client, r Request, scope *template.Scope, arguments json.RawMessage, key string) (*response, error) {
	request, err := r.build(ctx, scope, arguments)
	if err != nil {
		return nil, tools.Refuse(err)
	}
	if key != "" && request.Header.Get("Idempotency-Key") == "" {
		request.Header.Set("Idempotency-Key", key)
	}
	answer, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The URL may hold a secret.
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the connection closed before an answer came: %w", err)
	}
	if err != nil {
		return nil, scope.RedactError(err)
	}
	defer answer.Body.Close()

	got := &response{Response: answer}
	body, err := io.ReadAll(io.LimitReader(answer.Body, tools.MaxResult+1))
	switch {
	case err != nil:
		got.defect = fmt.Errorf("the response broke off: %w", scope.RedactError(err))
	case len(body) > tools.MaxResult:
		got.defect = tools.Refuse(fmt.Errorf("the response is over the limit of %d bytes", tools.MaxResult))
	default:
		got.decode(body, scope)
	}
	return got, nil
}

func (r *response) decode(body []byte, scope *template.Scope) {
	mediaType, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		mediaType = "application/octet-stream"
	}
	// Some servers put a charset on every type, so it does not show that a body is text.
	textual := textType.MatchString(mediaType)
	if !textual && len(body) > 0 && (binaryType.MatchString(mediaType) || !utf8.Valid(body)) {
		r.media = &message.Media{Type: mediaType, Data: body}
		return
	}
	if encoding, err := htmlindex.Get(parameters["charset"]); err == nil {
		body, r.defect = encoding.NewDecoder().Bytes(body)
	}
	r.text = []byte(scope.Redact(strings.ToValidUTF8(strings.TrimPrefix(string(body), "\uFEFF"), "\uFFFD")))
}

// output is the body as JSON: itself if it is JSON, else a string, or nil.
func (r *response) output() json.RawMessage {
	if len(bytes.TrimSpace(r.text)) == 0 {
		return nil
	}
	return jsonx.OrText(r.text)
}

func (r *response) err() error {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.StatusCode, http.StatusText(r.StatusCode)))
	if body := bytes.TrimSpace(r.text); len(body) > 0 {
		return fmt.Errorf("%s: %s", status, text.Cut(string(body), 2000))
	}
	return errors.New(status)
}

// result classifies the answer to a tool's own request.
func (r *response) result(effect tools.Effect, alsoRefusals []int) (result tools.Result[json.RawMessage], err error) {
	status := r.StatusCode
	switch {
	case status != http.StatusTooManyRequests && slices.Contains(alsoRefusals, status):
		return result, tools.Refuse(r.err())
	case status/100 != 2:
		return result, StatusError(effect, r.Response, r.err())
	case r.defect != nil && !effect.Writes():
		return result, r.defect
	case r.defect != nil:
		result.Parts = append(result.Parts, message.Text(fmt.Sprintf("The write succeeded with HTTP %d, but %v.", status, r.defect)))
	case r.media != nil:
		result.Parts = append(result.Parts, message.Part{Kind: message.KindMedia, Media: r.media})
	default:
		result.Output = r.output()
	}
	return result.WithMetadata(map[string]any{"http_status": status}), nil
}

// StatusError marks err with what the status of an answer, other than 2xx, makes
// certain about a tool of this class.
func StatusError(effect tools.Effect, answer *http.Response, err error) error {
	certainty := tools.Ambiguous
	switch status := answer.StatusCode; {
	case status == http.StatusTooManyRequests:
		certainty = tools.Throttled
	case slices.Contains(refusals, status), !effect.Writes() && status >= 300 && status < 500 && status != http.StatusRequestTimeout:
		return tools.Refuse(err)
	}
	return &tools.Error{Certainty: certainty, RetryAfter: min(provider.RetryAfter(answer.Header, time.Now()), time.Hour), Err: err}
}
