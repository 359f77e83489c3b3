// Command bench measures Onceward beside the plain Temporal agent pattern, on the same
// server in one run. docs/performance.md has the method and the figures.
//
//	go run ./bench --quick --json    # throughput and history, within 45 s
//	go run ./bench                   # every measure
//	go run ./bench --only long,scale
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/cli"
)

// measure is one experiment. It has a home and a server of its own.
type measure struct {
	name string
	run  func(*bench) error
}

var measures = []measure{
	{"throughput", (*bench).throughput}, {"uncompressed", (*bench).uncompressed},
	{"single", (*bench).single}, {"short", (*bench).short}, {"writes", (*bench).writes},
	{"decision", (*bench).decision}, {"stream", (*bench).stream}, {"cancel", (*bench).cancel},
	{"long", (*bench).long}, {"waiting", (*bench).waiting}, {"scale", (*bench).scale},
}

type bench struct {
	ctx    context.Context
	home   string
	client *onceward.Client
	rounds int
	report func(name string, value float64)
}

func main() {
	quick := flag.Bool("quick", false, "measure only throughput and history, once")
	asJSON := flag.Bool("json", false, "print one JSON object")
	only := flag.String("only", "", "the `measures` to take, separated by commas")
	profile := flag.String("profile", "", "write a CPU profile to this `file`")
	worker := flag.String("worker", "", "be a worker process on this `home`, as some measures need")
	flag.Parse()

	figures, rounds := map[string]float64{}, 3
	if *quick {
		*only, rounds = "throughput", 1
	}
	err := profiled(*profile, func() error {
		// It measures the embedded default, and must not fill the user's own server or store.
		if err := errors.Join(cli.Unset("TEMPORAL_ADDRESS", "TEMPORAL_PROFILE", "ONCEWARD_STORE", "ONCEWARD_KEY"), os.Setenv("TEMPORAL_CONFIG_FILE", os.DevNull)); err != nil {
			return err
		}
		if *worker != "" {
			return serve(*worker)
		}
		return run(*only, rounds, func(name string, value float64) {
			if figures[name] = value; !*asJSON {
				fmt.Printf("%-42s %10.2f\n", name, value)
			}
		})
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	if *asJSON {
		cli.PrintJSON(figures)
	}
}

func profiled(path string, fn func() error) error {
	if path == "" {
		return fn()
	}
	file, err := os.Create(path) //nolint:gosec // The user names it.
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return fn()
}

func run(only string, rounds int, report func(string, float64)) error {
	selected := measures
	if only != "" {
		selected = nil
		for name := range strings.SplitSeq(only, ",") {
			at := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
			if at < 0 {
				return fmt.Errorf("there is no measure %q", name)
			}
			selected = append(selected, measures[at])
		}
	}
	for _, m := range selected {
		if err := m.take(&bench{ctx: context.Background(), rounds: rounds, report: report}); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

func (m measure) take(b *bench) (err error) {
	if b.home, err = os.MkdirTemp("", "onceward-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.home)
	if b.client, err = connect(b.ctx, b.home, nil); err != nil {
		return err
	}
	return errors.Join(m.run(b), b.client.Close())
}

func connect(ctx context.Context, home string, temporal *client.Options) (*onceward.Client, error) {
	return onceward.Connect(ctx, onceward.Config{Home: home, Temporal: temporal, Embed: embedded.Start, Logger: slog.New(slog.DiscardHandler)})
}

func timed(fn func() error) (time.Duration, error) {
	began := time.Now()
	err := fn()
	return time.Since(began), err
}

// typical runs fn n times, and returns its median time in milliseconds.
func typical(n int, fn func() error) (float64, error) {
	var times []float64
	for range n {
		took, err := timed(fn)
		if err != nil {
			return 0, err
		}
		times = append(times, millis(took))
	}
	return median(times), nil
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
