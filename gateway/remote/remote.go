// Package remote is the client of a gateway. It needs no access to Temporal or to the store,
// and links neither the Temporal server nor the gateway.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
)

// maxProblem is how much of an error response is read.
const maxProblem = 1 << 20

// Config says where a gateway is and who calls it.
type Config struct {
	// URL is the gateway's address, with the path that it is mounted at.
	URL string
	// Token is an API token or an OIDC ID token. It alone says who acts and in which tenant.
	Token string
	// Transport makes the requests. Nil means http.DefaultTransport.
	Transport http.RoundTripper
	// Reconnect is how long a broken stream is tried again before its error is returned.
	// Zero means a minute.
	Reconnect time.Duration
}

// Client is an [onceward.API] over HTTP. It is safe for concurrent use.
type Client struct {
	config Config
	http   *http.Client
}

var _ onceward.API = (*Client)(nil)

// New returns a client, and makes no request.
func New(config Config) (*Client, error) {
	if u, err := url.Parse(config.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, invalid(fmt.Sprintf("%q is not a gateway's URL, such as https://agents.example.com", config.URL))
	}
	if config.Token = strings.TrimSpace(config.Token); config.Token == "" {
		return nil, invalid("a gateway needs a token")
	}
	config.URL, config.Reconnect = strings.TrimSuffix(config.URL, "/"), cmp.Or(config.Reconnect, time.Minute)
	// A redirect would turn a POST into a GET, whose success would pass for the POST's.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{config, &http.Client{Transport: config.Transport, CheckRedirect: stay}}, nil
}

func invalid(detail string) error { return rest.NewProblem(http.StatusUnprocessableEntity, detail) }

// request is one call of the API.
type request struct {
	method string
	// path holds the segments after /v1, not yet escaped.
	path  []string
	query url.Values
	key   string
	body  any
}

func get(path ...string) request { return request{method: http.MethodGet, path: path} }

func post(body any, path ...string) request {
	return request{method: http.MethodPost, path: path, body: body}
}

// with adds a query parameter, unless it is empty.
func (r request) with(name, value string) request {
	query := url.Values{}
	maps.Copy(query, r.query)
	if r.query = query; value != "" {
		query.Set(name, value)
	}
	return r
}

// open returns the response to a request that succeeded. The caller closes its body.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	address := c.config.URL + "/v1"
	for _, segment := range r.path {
		if segment == "" {
			return nil, rest.NewProblem(http.StatusNotFound, "nothing has an empty ID")
		}
		// Left as they are, the dots of ".." would climb the path.
		address += "/" + strings.ReplaceAll(url.PathEscape(segment), ".", "%2E")
	}
	var content []byte
	if r.body != nil {
		var err error
		if content, err = jsonx.Marshal(r.body); err != nil {
			return nil, invalid(err.Error())
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+c.config.Token)
	req.Header.Set("Content-Type", "application/json")
	if r.key != "" {
		req.Header.Set("Idempotency-Key", r.key)
	}
	response, err := c.http.Do(req)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	problem := new(rest.Problem)
	// A proxy's 404 says nothing about a session, so only the gateway's errors have a kind.
	if json.NewDecoder(io.LimitReader(response.Body, maxProblem)).Decode(problem) != nil || problem.Status != response.StatusCode {
		return nil, fmt.Errorf("%s answered %s, and not as a gateway does", c.config.URL, response.Status)
	}
	return nil, problem
}

// call makes a request whose response is a T, or is empty.
func call[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	response, err := c.open(ctx, r)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		if err := json.NewDecoder(response.Body).Decode(&value); err != nil {
			return value, fmt.Errorf("the answer of %s: %w", c.config.URL, err)
		}
	}
	return value, nil
}

// list gathers a listing from as many of the gateway's pages as it takes.
func list[T any](ctx context.Context, c *Client, r request, page onceward.Page) ([]T, error) {
	items := []T{}
	for {
		limit := rest.MaxPage
		if page.Limit > 0 {
			limit = min(limit, page.Limit-len(items))
		}
		got, err := call[rest.List[T]](ctx, c, r.with("after", page.After).with("limit", strconv.Itoa(limit)))
		if err != nil {
			return nil, err
		}
		if items, page.After = append(items, got.Items...), got.Next; got.Next == "" || len(items) == page.Limit {
			return items, nil
		}
	}
}
