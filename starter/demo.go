package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/shop"
)

const (
	// sampleAddress is where the sample agent looks for its shop and its model.
	sampleAddress = "127.0.0.1:8787"
	demoRequest   = "My kettle arrived broken. Please refund order 1042."
)

type demo struct {
	*app
	crash, serve, yes bool
	model, baseURL    string
	shop              *shop.Shop
}

func (a *app) demoCommand() *cobra.Command {
	d := &demo{app: a, shop: shop.New()}
	cmd := &cobra.Command{
		Use:   "demo [--crash]",
		Short: "Watch an agent refund an order, once",
		Long: `Watch an agent look up an order, wait for approval and refund it, at a small real shop
that does not deduplicate. It needs no Docker and no key, and leaves nothing behind.

It uses a real model if one is named, and otherwise a scripted one.`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&d.crash, "crash", false, "kill the worker in the middle of the refund")
	flags.BoolVarP(&d.yes, "yes", "y", false, "approve without asking, as is done when there is no terminal")
	flags.BoolVar(&d.serve, "serve", false, `only serve the shop and the scripted model, for the agent that "starter init" writes`)
	flags.StringVar(&d.model, "model", os.Getenv("OPENAI_MODEL"), "the `name` of a real model (default $OPENAI_MODEL)")
	flags.StringVar(&d.baseURL, "base-url", "", "its OpenAI-compatible `URL` (default $OPENAI_BASE_URL, else OpenAI's; those two get $OPENAI_API_KEY)")
	cmd.MarkFlagsMutuallyExclusive("crash", "serve")
	cmd.AddCommand(a.demoWorkerCommand())
	return cmd
}

func (d *demo) run(ctx context.Context) error {
	if d.serverURL() != "" && !d.serve {
		return notRemote("the demo hosts its own worker")
	}
	address := "127.0.0.1:0"
	if d.serve {
		address = sampleAddress
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", d.shop)
	mux.Handle("/v1/", modelserver.New(shop.Clerk))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	defer server.Close()
	if d.serve {
		d.print(map[string]string{"url": "http://" + address}, func() {
			fmt.Fprintf(d.out, "The shop and the scripted model are ready at http://%s. Ctrl-C stops them.\n", address)
		})
		<-ctx.Done()
		return nil
	}

	if d.home, err = os.MkdirTemp("", "onceward-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(d.home)
	path := filepath.Join(d.home, defaultAgentFile)
	if err := os.WriteFile(path, []byte(d.agentFile(listener.Addr().String())), 0o600); err != nil {
		return err
	}
	// The demo keeps out of the user's own store, and none of their keys is trusted in its own.
	if err := cli.Unset("ONCEWARD_STORE", "ONCEWARD_KEY"); err != nil {
		return err
	}
	return d.connect(ctx, func() error { return d.play(ctx, path) })
}

// agentFile is the sample agent under a name of its own, so that on a shared
// Temporal the demo takes nobody's work.
func (d *demo) agentFile(address string) string {
	file := strings.ReplaceAll(sampleAgent, sampleAddress, address)
	file = strings.Replace(file, "name: support", fmt.Sprintf("name: demo-%.8s\napprovers: [%s]", uuid.NewString(), jsonx.Must(onceward.LocalUser())), 1)
	if d.model == "" {
		d.say("Model: scripted, since no real one is named (--model NAME --base-url URL).")
		return file
	}
	model := map[string]any{
		"provider": "openai-compatible", "name": d.model, "max_attempts": 3,
		"base_url": cmp.Or(d.baseURL, os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1"),
	}
	if d.baseURL == "" && os.Getenv("OPENAI_API_KEY") != "" {
		model["api_key"] = "${OPENAI_API_KEY}"
	}
	d.say("Model: %s at %s.", d.model, model["base_url"])
	return regexp.MustCompile(`(?m)^model:\n(?:  .*\n)+`).ReplaceAllLiteralString(file, "model: "+string(jsonx.Must(model))+"\n")
}

func (d *demo) play(ctx context.Context, path string) error {
	if d.client.Signer() == nil {
		signer, err := d.client.NewKey(ctx, approval.Person{Name: onceward.LocalUser()})
		if err != nil {
			return err
		}
		d.client = d.client.As(signer)
	}
	startWorker := d.startWorker
	if d.crash {
		startWorker = d.startDoomedWorker
	}
	stop, err := startWorker(ctx, path)
	if err != nil {
		return err
	}
	defer stop()

	d.say("Customer: %s\n", demoRequest)
	watched := d.interactive() && !d.yes
	d.terminal = watched
	cursor, err := d.send(ctx, path, onceward.Message{Session: "demo", Text: demoRequest})
	if err != nil {
		return err
	}
	s, err := d.follow(ctx, cursor)
	for err == nil && !watched && s.Status == onceward.Waiting && s.Pending[0].Kind == approval.KindApproval {
		d.say("\n%s\nNobody is there to ask, so the demo approves with your key.\n", describe(s.Pending[0]))
		receipt, decideErr := d.client.Decide(ctx, approval.Approve(s.Pending[0].ID))
		if decideErr != nil || !receipt.Accepted {
			return cmp.Or(decideErr, errors.New("the demo's approval was refused"))
		}
		s, err = d.follow(ctx, s.Cursor)
	}
	if err != nil {
		return err
	}
	return d.report(ctx, s, watched)
}

func (d *demo) startWorker(ctx context.Context, path string) (stop func(), err error) {
	return func() {}, d.startGuest(ctx, fileAt(path))
}

func (d *demo) report(ctx context.Context, s *onceward.Session, watched bool) error {
	refunds := d.shop.Refunds()
	d.print(struct {
		*onceward.Session
		Scripted bool `json:"scripted"`
		Refunds  int  `json:"refunds"`
	}{s, d.model == "", len(refunds)}, func() {
		if s.Text != "" && !d.answerShown {
			fmt.Fprintf(d.out, "\nAgent: %s\n", block(s.Text))
		}
		if s.Error != "" {
			fmt.Fprintf(d.out, "\nThe turn failed: %s\n", block(s.Error))
		}
		fmt.Fprintf(d.out, "\nRefunds counted by the shop: %d\n", len(refunds))
	})
	if watched && ctx.Err() == nil && s.UIURL != "" {
		_, _ = d.readLine(ctx, fmt.Sprintf("\nThe session is in the Temporal UI until you press Enter:\n%s ", s.UIURL))
	}
	if s.Status != onceward.Done {
		return cli.Failed
	}
	return nil
}
