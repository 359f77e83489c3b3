package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves three endpoints, none of which asks for credentials or shows content:
//
//	GET /healthz   200 for as long as the process answers
//	GET /readyz    200 if the store takes a write, Temporal answers and running has not ended; else 503
//	GET /metrics   Prometheus metrics
func (t *Telemetry) Handler(running context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /metrics", promhttp.HandlerFor(t.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		status, report := http.StatusOK, map[string]string{}
		for name, check := range map[string]func(context.Context) error{
			"store": t.client.CheckStore, "temporal": t.client.CheckTemporal, "worker": func(context.Context) error { return running.Err() },
		} {
			ctx, cancel := context.WithTimeout(r.Context(), patience)
			report[name] = succeeded
			if err := check(ctx); err != nil {
				// The reason may name hosts and users, so only the log gets it.
				status, report[name] = http.StatusServiceUnavailable, "unavailable"
				t.logger.Warn("The worker is not ready.", "check", name, "error", err)
			}
			cancel()
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(report) // The client may have gone.
	})
	return mux
}
