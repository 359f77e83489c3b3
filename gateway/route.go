package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
)

const (
	// maxBody is the size of a body that holds no message.
	maxBody = 1 << 20
	// bodyTimeout is how long a client has to send one.
	bodyTimeout = time.Minute
)

// newAPI returns the registry from whose routes the OpenAPI document is made.
func newAPI(mux *http.ServeMux, url string) huma.API {
	format := huma.Format{Unmarshal: huma.DefaultJSONFormat.Unmarshal, Marshal: func(w io.Writer, v any) error {
		raw, err := jsonx.Marshal(v)
		if err == nil {
			_, err = w.Write(raw)
		}
		return err
	}}
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Onceward", Version: "1", Description: "Sessions of tool-calling agents, and the decisions that they wait for."},
		Components: &huma.Components{
			Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
			SecuritySchemes: map[string]*huma.SecurityScheme{
				"bearer": {Type: "http", Scheme: "bearer", Description: "An API token, or an ID token from the OIDC provider."},
			},
		},
	}
	if url != "" {
		document.Servers = []*huma.Server{{URL: url}}
	}
	return humago.New(mux, huma.Config{
		OpenAPI: document, DefaultFormat: "application/json", Formats: map[string]huma.Format{"application/json": format, "json": format},
	})
}

// schemaName keeps the transcript's types apart from the client's of the same name.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if name := huma.DefaultSchemaNamer(t, hint); path.Base(t.PkgPath()) != "message" {
		return name
	}
	return "Message" + t.Name()
}

// route describes an operation, and what it asks of a caller.
type route struct {
	id, pattern, summary string
	// public waives the credential. Otherwise right is needed, or if it is empty any right.
	public bool
	right  onceward.Right
	// status is that of a success. Zero means 200, or 204 with no body.
	status int
	// message lets the body be as large as Limits.Message.
	message bool
	// stream makes the response count as an open stream.
	stream bool
	// responses describes what the handler's result does not.
	responses map[string]*huma.Response
}

// body is a JSON response.
type body[T any] struct{ Body T }

func respond[T any](value T, err error) (*body[T], error) { return &body[T]{value}, err }

// handle registers a route. Its guard runs before the body is read, and the handler's
// context is in the caller's tenant.
func handle[In, Out any](g *Gateway, r route, handler func(context.Context, *caller, *In) (*Out, error)) {
	method, routePath, _ := strings.Cut(r.pattern, " ")
	operation := huma.Operation{
		OperationID: r.id, Method: method, Path: routePath, Summary: r.summary, DefaultStatus: r.status,
		MaxBodyBytes: maxBody, BodyReadTimeout: bodyTimeout, Responses: r.responses, Middlewares: huma.Middlewares{g.guard(r)},
	}
	if r.message {
		operation.MaxBodyBytes = g.quota.Message
	}
	if !r.public {
		operation.Security = []map[string][]string{{"bearer": {}}}
	}
	if r.right != "" {
		operation.Description = "Needs the right `" + string(r.right) + "`."
	}
	huma.Register(g.api, operation, func(ctx context.Context, in *In) (*Out, error) {
		who, _ := ctx.Value(callerKey{}).(*caller)
		out, err := handler(ctx, who, in)
		if err != nil {
			return nil, g.problem(err)
		}
		return out, nil
	})
	// Huma documents its own error type, which a Problem extends.
	item := g.api.OpenAPI().Paths[routePath]
	registered := map[string]*huma.Operation{http.MethodGet: item.Get, http.MethodPost: item.Post, http.MethodDelete: item.Delete}[method]
	registered.Responses["default"] = describe[rest.Problem](g, "application/problem+json", "An error.")
}

// describe documents a response that holds a T, or a stream of them.
func describe[T any](g *Gateway, mediaType, description string) *huma.Response {
	schema := g.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
	return &huma.Response{Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}
}

type callerKey struct{}

// guard lets a request through if its credential, its rights and the limits allow.
func (g *Gateway) guard(route route) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		who, err := g.admit(route, r)
		if err == nil && route.stream {
			if err = g.quota.openStream(who.key()); err == nil {
				defer g.quota.closeStream(who.key())
			}
		}
		if err != nil {
			writeProblem(w, g.problem(err))
			return
		}
		next(huma.WithContext(ctx, context.WithValue(onceward.WithTenant(ctx.Context(), who.tenant), callerKey{}, who)))
	}
}

// problem is what a caller is told of an error. One that is not theirs is only logged.
func (g *Gateway) problem(err error) *rest.Problem {
	if problem := rest.AsProblem(err); problem != nil {
		return problem
	}
	if !errors.Is(err, context.Canceled) {
		g.config.Logger.Error("The gateway could not complete a request.", "error", err)
	}
	return rest.NewProblem(http.StatusServiceUnavailable,
		"the gateway could not complete the request, which may have taken effect; its log says why. A decision, or a message with its Idempotency-Key, can safely be sent again")
}

func writeProblem(w http.ResponseWriter, problem *rest.Problem) {
	switch problem.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", problem.ContentType(""))
	w.WriteHeader(problem.Status)
	_, _ = w.Write(jsonx.Must(problem)) // The client may have gone.
}

// PageQuery selects a page of a listing. It is exported for the sake of reflection.
type PageQuery struct {
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" minimum:"1" maximum:"500" default:"100"`
}

// probe asks for one item more than the page holds, which tells whether there is another.
func (q PageQuery) probe() onceward.Page { return onceward.Page{After: q.After, Limit: q.Limit + 1} }

func pageOf[T any](items []T, limit int, id func(T) string) rest.List[T] {
	if len(items) <= limit {
		return rest.List[T]{Items: items}
	}
	return rest.List[T]{Items: items[:limit], Next: id(items[limit-1])}
}
