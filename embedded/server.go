package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"google.golang.org/grpc"
)

const (
	loopback    = "127.0.0.1"
	serverPort  = 7233
	uiPort      = 8233
	clusterName = "active"
	maxLog      = 10 << 20
)

// serve starts the server and its UI, on the ports in last if those are free.
func serve(ctx context.Context, dir string, last addresses, options Options) (at addresses, stop func() error, err error) {
	database, err := prepare(ctx, dir)
	if err != nil {
		return at, nil, err
	}
	logger, err := openLog(filepath.Join(dir, "server.log"))
	if err != nil {
		return at, nil, err
	}

	// Temporal binds its own ports, so they are found free and let go. If another
	// process takes one in between, any free ports do.
	var server temporal.Server
	for try, wanted := 1, cmp.Or(options.Port, portOf(last.Server, serverPort)); server == nil; try, wanted = try+1, 0 {
		ports, err := freePorts(wanted, 0, 0, 0)
		if err != nil {
			return at, nil, err
		}
		at.Server = address(ports[0])
		if server, err = newServer(database, ports, logger, options.Settings); err != nil && (try == 3 || !strings.Contains(err.Error(), "listen")) {
			return at, nil, err
		}
	}
	if err := server.Start(); err != nil {
		return at, nil, errors.Join(err, server.Stop())
	}

	stopUI := func() {}
	if !options.NoUI {
		if at.UI, stopUI, err = serveUI(at.Server, portOf(last.UI, uiPort)); err != nil {
			return at, nil, errors.Join(err, server.Stop())
		}
	}
	at.PID = os.Getpid()
	return at, func() error {
		stopUI()
		return server.Stop()
	}, nil
}

func newServer(database *config.SQL, ports []int, logger log.Logger, overrides map[string]any) (_ temporal.Server, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	frontend := address(ports[0])
	cfg := &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: loopback}},
		Persistence: config.Persistence{
			DefaultStore: "sqlite", VisibilityStore: "sqlite", NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{"sqlite": {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: frontend},
		Services:            map[string]config.Service{},
	}
	// Static hosts do without ringpop, which would wait for a killed host's peers.
	hosts := map[primitives.ServiceName]static.Hosts{}
	for i, service := range []primitives.ServiceName{primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService} {
		cfg.Services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: ports[i], BindOnIP: loopback}}
		hosts[service] = static.SingleLocalHost(address(ports[i]))
	}
	return temporal.NewServer(
		temporal.WithConfig(cfg),
		// The worker service runs Temporal's batch jobs and schedules. Sessions
		// need neither, and it would keep an idle server busy.
		temporal.ForServices([]string{string(primitives.FrontendService), string(primitives.HistoryService), string(primitives.MatchingService)}),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(panicOnFatal{logger}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
		temporal.WithDynamicConfigClient(settings(overrides)),
	)
}

// panicOnFatal keeps the server from ending the process without a word, as it
// would for a port that is taken.
type panicOnFatal struct{ log.Logger }

func (l panicOnFatal) Fatal(msg string, tags ...tag.Tag) {
	// A service serves in a goroutine, which a short command can stop before it has begun.
	if slices.ContainsFunc(tags, func(t tag.Tag) bool { return t.Value() == grpc.ErrServerStopped.Error() }) {
		return
	}
	l.Error(msg, tags...)
	panic("temporal: " + msg)
}

// settings tunes a server that is built for a cluster to one machine.
func settings(overrides map[string]any) dynamicconfig.StaticClient {
	client := dynamicconfig.StaticClient{
		dynamicconfig.EnableServerVersionCheck.Key(): false,
		// At the default of 20, every activity of a lone session waits 50 ms.
		dynamicconfig.TransferProcessorMaxPollRPS.Key():         1000,
		dynamicconfig.TimerProcessorMaxPollRPS.Key():            1000,
		dynamicconfig.VisibilityProcessorMaxPollRPS.Key():       1000,
		dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
		dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// At the default, no timer fires in less than a second.
		dynamicconfig.TimerProcessorMaxTimeShift.Key():                   100 * time.Millisecond,
		dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 1000,
		// All sessions share one shard. At the default, its connection idles while a write is being prepared.
		dynamicconfig.ShardIOConcurrency.Key(): 4,
		// This only counts the payloads in external storage, and walks every event to do so.
		dynamicconfig.ExternalPayloadsEnabled.Key(): false,
	}
	for key, value := range overrides {
		client[dynamicconfig.MakeKey(key)] = value
	}
	return client
}

// openLog sends the server's errors to a file, which starts afresh once it is large.
func openLog(path string) (log.Logger, error) {
	flags := os.O_CREATE | os.O_WRONLY
	if info, err := os.Stat(path); err == nil && info.Size() > maxLog {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o600) //nolint:gosec // It is in the user's own home.
	if err != nil {
		return nil, err
	}
	return log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "error", OutputFile: path})), file.Close()
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// portOf returns the port at the end of an address or a URL.
func portOf(address string, fallback int) int {
	if port, err := strconv.Atoi(address[strings.LastIndex(address, ":")+1:]); err == nil {
		return port
	}
	return fallback
}

// listen listens on the wanted port, or on any if that is taken.
func listen(wanted int) (net.Listener, error) {
	listener, err := net.Listen("tcp", address(wanted))
	if err != nil {
		listener, err = net.Listen("tcp", address(0))
	}
	return listener, err
}

func freePorts(wanted ...int) (ports []int, err error) {
	for _, port := range wanted {
		listener, err := listen(port)
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close()
		ports = append(ports, portOf(listener.Addr().String(), 0))
	}
	return ports, nil
}
