package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/telemetry"
)

// flushTime is how long a stopping worker tries to export its last spans.
const flushTime = 5 * time.Second

// operations is what the worker offers its operator: logs, traces and the --ops endpoints.
type operations struct {
	*telemetry.Telemetry
	address string
	level   slog.Level
	format  logFormat

	// server and listener are nil without --ops.
	server   *http.Server
	listener net.Listener
}

// logFormat is a flag's value.
type logFormat string

func (f logFormat) MarshalText() ([]byte, error) { return []byte(f), nil }

func (f *logFormat) UnmarshalText(text []byte) error {
	if *f = logFormat(text); *f != "text" && *f != "json" {
		return errors.New("use text or json")
	}
	return nil
}

func (o *operations) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.address, "ops", "", "serve /healthz, /readyz, /metrics and the codec on this `address`, such as 127.0.0.1:9090")
	flags.TextVar(&o.level, "log-level", slog.LevelWarn, "the lowest `level` that is logged: debug, info, warn or error")
	flags.TextVar(&o.format, "log-format", logFormat("text"), "the `format` of the log on standard error: text or json")
}

func capturesContent() bool {
	return strings.EqualFold(os.Getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"), "true")
}

func (o *operations) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: o.level}
	if !capturesContent() {
		options.ReplaceAttr = telemetry.WithholdContent
	}
	if o.format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// open finds every mistake in the settings before the worker takes any work.
func (o *operations) open(ctx context.Context, client *onceward.Client) (err error) {
	logger := o.logger()
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("Tracing failed.", "error", err) }))
	if o.Telemetry, err = telemetry.New(ctx, client, telemetry.Options{Content: capturesContent(), Logger: logger}); err != nil {
		return cli.UsageError("%w", err)
	}
	if o.address == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("/", o.Handler(ctx))
	if secret := os.Getenv("ONCEWARD_CODEC_SECRET"); secret != "" {
		origins := strings.Fields(strings.ReplaceAll(os.Getenv("ONCEWARD_CODEC_ORIGINS"), ",", " "))
		codec, err := telemetry.CodecHandler(client.Codec(), telemetry.CodecOptions{Secret: secret, Origins: origins})
		if err != nil {
			return cli.UsageError("%w", err)
		}
		mux.Handle(telemetry.CodecPath, codec)
	}
	if o.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", loopbackByDefault(o.address)); err != nil {
		return fmt.Errorf("--ops: %w", err)
	}
	o.server = &http.Server{Handler: mux, ReadTimeout: 30 * time.Second, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn)}
	return nil
}

// loopbackByDefault completes an address that has only a port.
func loopbackByDefault(address string) string {
	if strings.HasPrefix(address, ":") {
		return "127.0.0.1" + address
	}
	return address
}

// serve begins to answer. The agents must be taking work by now, because /readyz says so.
func (o *operations) serve() {
	if o.server != nil {
		go o.server.Serve(o.listener) //nolint:errcheck // It ends with Close.
	}
}

// close follows the workers' stop, so that /healthz answers while they drain.
func (o *operations) close() {
	if o.server != nil {
		_ = o.server.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := o.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
