package httptool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/template"
)

// Request is a template for an HTTP request. In its strings, {order} is an
// argument and {order.id} a member of one; {$key}, {$tenant}, {$session} and
// {$requester} describe the call; and ${TOKEN} is an environment variable, read
// on the worker at call time. Each value is escaped for where it stands.
type Request struct {
	// Method is required for a tool's own request. In a lookup, empty means GET.
	Method string
	// URL may have a call's values in its path and its query, and nowhere else.
	URL string
	// Query and Headers leave out an entry whose argument is absent. An argument
	// that is a list, alone in a Query value, repeats the parameter.
	Query   map[string]string
	Headers map[string]string
	// Body is a JSON template, and Form a form's. With neither, a tool's arguments
	// are the JSON body of a POST, PUT or PATCH, and otherwise those that no
	// template uses are added to the query.
	Body json.RawMessage
	Form map[string]string
}

var (
	methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	// origin matches a URL template up to its path.
	origin = regexp.MustCompile(`^(?i:https?://|\$\{[\w:]+\})[^/?#]*`)
	// unescaped matches what a URL's path and query cannot hold as it is.
	unescaped = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@/?#%\[\]-]`)
)

func (r Request) method() string { return strings.ToUpper(cmp.Or(r.Method, http.MethodGet)) }

// templates lists every template of the request, with its field.
func (r Request) templates(visit func(text string, path ...any)) {
	visit(r.URL, "url")
	visit(string(r.Body), "body")
	for name, entries := range map[string]map[string]string{"query": r.Query, "headers": r.Headers, "form": r.Form} {
		for key, text := range entries {
			visit(text, name, key)
		}
	}
}

// check reports a mistake in the request, whose placeholders may name known.
func (r Request) check(known []string) (err error) {
	names, _ := template.Names(origin.FindString(r.URL))
	switch {
	case !slices.Contains(methods, r.method()):
		return field.Errorf("method", "%q is not one of %s", r.Method, strings.Join(methods, ", "))
	case !origin.MatchString(r.URL):
		return field.Errorf("url", "must start with http:// or https://")
	case len(names) > 0:
		return field.Errorf("url", "has {%s} in its host, which would let a model choose where the request goes; move it to the path", names[0])
	case r.Body != nil && r.Form != nil:
		return field.Errorf("form", "cannot be sent beside a body; remove one")
	}
	for name := range r.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return field.In(errors.New("is not a header name"), "headers", name)
		}
	}
	r.templates(func(text string, path ...any) { err = cmp.Or(err, field.In(template.Check(text, known), path...)) })
	return err
}

// build makes the request. It sends arguments by the default rule, if there are any.
func (r Request) build(ctx context.Context, scope *template.Scope, arguments json.RawMessage) (*http.Request, error) {
	target, err := r.target(scope)
	if err != nil {
		return nil, err
	}
	query, err := parameters(scope, r.Query)
	if err != nil {
		return nil, err
	}
	var body []byte
	contentType := "application/json"
	switch {
	case r.Body != nil:
		body, err = scope.JSON(r.Body)
	case r.Form != nil:
		var form url.Values
		form, err = parameters(scope, r.Form)
		body, contentType = []byte(form.Encode()), "application/x-www-form-urlencoded"
	case slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.method()):
		body = arguments
	default:
		r.addUnused(query, target.Query(), arguments)
	}
	if err != nil {
		return nil, err
	}
	target.RawQuery = strings.Trim(target.RawQuery+"&"+query.Encode(), "&")

	request, err := http.NewRequestWithContext(ctx, r.method(), target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	request.Header.Set("Accept", "application/json, */*;q=0.8")
	request.Header.Set("User-Agent", "onceward")
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	for name, text := range r.Headers {
		scope.Conceal(name, text)
		value, err := scope.Expand(text, nil)
		switch {
		case errors.Is(err, template.ErrAbsent):
		case err != nil:
			return nil, err
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("the header %s cannot hold a line break or a control character", name)
		case strings.EqualFold(name, "Host"):
			request.Host = value
		default:
			request.Header.Set(name, value)
		}
	}
	return request, nil
}

func (r Request) target(scope *template.Scope) (*url.URL, error) {
	text := r.URL
	if scope.Dry {
		text = origin.ReplaceAllLiteralString(text, "http://host")
	}
	expanded, err := scope.Expand(text, escapeURL)
	if err != nil {
		return nil, err
	}
	// Given a path that is escaped only in part, net/url would unescape the rest,
	// and a value's %2F would be sent as a slash.
	host := origin.FindString(expanded)
	target, err := url.Parse(host + unescaped.ReplaceAllStringFunc(expanded[len(host):], url.PathEscape))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("the URL is not a valid http or https one")
	}
	return target, nil
}

// escapeURL keeps a value to one path segment or one query value. Servers and
// proxies resolve dot segments, some after unescaping, so those are refused.
func escapeURL(before, value string) (string, error) {
	if strings.Contains(before, "?") {
		return url.QueryEscape(value), nil
	}
	dots := func(segment string) bool { return segment == "." || segment == ".." }
	if value == "" || slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return r == '/' || r == '\\' }), dots) {
		return "", fmt.Errorf("cannot be %q in a URL's path", value)
	}
	return url.PathEscape(value), nil
}

func parameters(scope *template.Scope, templates map[string]string) (url.Values, error) {
	values := url.Values{}
	for name, text := range templates {
		if raw, whole := scope.Whole(text); whole {
			values[name] = template.Texts(raw)
			continue
		}
		if value, err := scope.Expand(text, nil); err == nil {
			values.Set(name, value)
		} else if !errors.Is(err, template.ErrAbsent) {
			return nil, err
		}
	}
	return values, nil
}

// addUnused adds the arguments that no template names. A model's argument never
// joins a parameter that the operator has set.
func (r Request) addUnused(query, fixed url.Values, arguments json.RawMessage) {
	var unused map[string]json.RawMessage
	_ = json.Unmarshal(arguments, &unused) // They are a validated object, or none.
	taken := slices.Concat(slices.Collect(maps.Keys(r.Query)), slices.Collect(maps.Keys(fixed)))
	r.templates(func(text string, _ ...any) {
		names, _ := template.Names(text)
		taken = append(taken, names...)
	})
	for name, raw := range unused {
		if !slices.ContainsFunc(taken, func(t string) bool { return jsonx.Fold(t) == jsonx.Fold(name) }) {
			query[name] = template.Texts(raw)
		}
	}
}
