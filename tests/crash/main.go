//go:build unix

// Command crash is the crash harness. It runs refund sessions on real worker and
// server processes, kills and stalls them, and counts the refunds at a shop that
// does not deduplicate.
//
//	go run ./tests/crash -faults 1000          # must find nothing
//	go run ./tests/crash -faults 1000 -plain   # a plain Temporal activity: finds duplicates
//	go run ./tests/crash -faults 1000 -fleet   # on PostgreSQL and an external Temporal
//
// The hooks at a write's boundaries are in this program's own worker, around the
// runtime. The shipped binaries have none.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
)

type options struct {
	enough, workers, atOnce int
	seed                    uint64
	plain, external         bool
}

func main() {
	playRole()
	var o options
	flag.IntVar(&o.enough, "faults", 1000, "how many faults to inject")
	flag.IntVar(&o.workers, "workers", 3, "how many worker processes")
	flag.IntVar(&o.atOnce, "sessions", 40, "how many sessions at a time")
	flag.Uint64Var(&o.seed, "seed", 1, "decides each session's faults, and the timed ones")
	flag.BoolVar(&o.plain, "plain", false, "use a plain Temporal activity with default retries instead of Onceward")
	flag.BoolVar(&o.external, "fleet", false, "use PostgreSQL and the temporal CLI's server, and restart those and the workers too")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	result, err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "crash:", err)
		os.Exit(2)
	}
	fmt.Print(result)
	if len(result.violations) > 0 {
		os.Exit(1)
	}
}
