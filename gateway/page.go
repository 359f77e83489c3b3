package gateway

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
)

const (
	// inertPolicy covers every response but the page: opened in a browser, it can do nothing.
	inertPolicy = "sandbox; default-src 'none'; frame-ancestors 'none'"
	// pagePolicy allows the page its own files and nothing else, and no markup from strings.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var pageFiles embed.FS

// fileTypes does not depend on the system's table, as package mime does.
var fileTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8",
	".svg": "image/svg+xml", ".json": "application/json",
}

// publicRoutes serves what holds no data: the page, and the description of the routes so far.
func (g *Gateway) publicRoutes() error {
	document, err := json.Marshal(g.api.OpenAPI())
	if err != nil {
		return err
	}
	g.mux.Handle("GET /openapi.json", file("openapi.json", document))
	entries, err := pageFiles.ReadDir("page")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		content, err := pageFiles.ReadFile("page/" + entry.Name())
		if err != nil {
			return err
		}
		pattern := "GET /page/" + entry.Name()
		if entry.Name() == "index.html" {
			pattern = "GET /{$}"
		}
		g.mux.Handle(pattern, file(entry.Name(), content))
	}
	g.mux.HandleFunc("/", g.noRoute)
	return nil
}

func file(name string, content []byte) http.HandlerFunc {
	tag := `"` + jsonx.Hash(content)[:16] + `"`
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("Content-Type", fileTypes[path.Ext(name)])
		w.Header().Set("Etag", tag)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}

// noRoute answers as the mux would, but with a problem.
func (g *Gateway) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if _, pattern := g.mux.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		writeProblem(w, rest.NewProblem(http.StatusNotFound, "there is no such route; openapi.json lists them"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeProblem(w, rest.NewProblem(http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s", strings.Join(allowed, " and "))))
}
