package telemetry

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
)

// metrics counts what this process does. No label holds a tenant or a session, so the
// agents' definitions bound the number of series.
type metrics struct {
	registry                 *prometheus.Registry
	turns, retries, tokens   *prometheus.CounterVec
	modelCalls, toolAttempts *prometheus.HistogramVec
}

func newMetrics(registry *prometheus.Registry, t *Telemetry) (_ *metrics, err error) {
	if registry == nil {
		registry = prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 3, 11)}, labels)
	}
	m := &metrics{
		registry:     registry,
		turns:        counter("onceward_turns_total", "Turns that have ended.", "agent", "status"),
		retries:      counter("onceward_retries_total", "Attempts after the first at a model step, a tool call or a lookup.", "agent", "activity"),
		tokens:       counter("onceward_tokens_total", "Tokens that models have reported. Input includes cached.", "agent", "type"),
		modelCalls:   seconds("onceward_model_call_seconds", "Requests to a model.", "agent", "outcome"),
		toolAttempts: seconds("onceward_tool_attempt_seconds", "Attempts at a tool call.", "agent", "tool", "outcome"),
	}
	for _, collector := range []prometheus.Collector{m.turns, m.retries, m.tokens, m.modelCalls, m.toolAttempts, backlogs{t}} {
		err = errors.Join(err, registry.Register(collector))
	}
	return m, err
}

var (
	storeUp = prometheus.NewDesc("onceward_store_up", "Whether the store could be read for this scrape.", nil, nil)
	waiting = prometheus.NewDesc("onceward_waiting", "Approvals, questions and unknown outcomes that wait for a person.", []string{"agent", "kind"}, nil)
	oldest  = prometheus.NewDesc("onceward_waiting_oldest_seconds", "How long the oldest of them has waited.", []string{"agent", "kind"}, nil)
)

// backlogs reads the store at each scrape, so every worker reports the whole fleet's.
type backlogs struct{ *Telemetry }

func (backlogs) Describe(out chan<- *prometheus.Desc) {
	out <- storeUp
	out <- waiting
	out <- oldest
}

// Collect reports zeros for this process's agents, and nothing when it does not know.
func (b backlogs) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	found, err := b.client.Backlogs(ctx)
	if err != nil {
		gauge(storeUp, 0)
		return
	}
	gauge(storeUp, 1)

	now, series := time.Now(), map[[2]string]onceward.Backlog{}
	for agent := range b.instrumented.Range {
		for _, kind := range []approval.Kind{approval.KindApproval, approval.KindQuestion, approval.KindUnknownOutcome} {
			series[[2]string{agent.(*onceward.Agent).Name, string(kind)}] = onceward.Backlog{Oldest: now}
		}
	}
	for _, backlog := range found {
		series[[2]string{backlog.Agent, string(backlog.Kind)}] = backlog
	}
	for labels, backlog := range series {
		gauge(waiting, float64(backlog.Count), labels[:]...)
		gauge(oldest, max(now.Sub(backlog.Oldest).Seconds(), 0), labels[:]...)
	}
}
