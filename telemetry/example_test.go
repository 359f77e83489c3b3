package telemetry_test

import (
	"context"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/telemetry"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	var (
		ctx    = context.Background()
		client *onceward.Client // From onceward.Connect.
		agent  *onceward.Agent
	)
	observer, err := telemetry.New(ctx, client, telemetry.Options{})
	check(err)
	defer func() { check(observer.Shutdown(context.Background())) }()
	worker, err := client.StartWorker(ctx, agent, observer.Instrument(agent, onceward.WorkerOptions{}))
	check(err)
	defer worker.Stop()
	server := &http.Server{Addr: "127.0.0.1:9090", Handler: observer.Handler(ctx), ReadHeaderTimeout: time.Minute}
	check(server.ListenAndServe())
}
