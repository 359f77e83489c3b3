package main

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/gateway/remote"
	"github.com/onceward/onceward/internal/cli"
)

func (a *app) serverURL() string { return cmp.Or(a.server, os.Getenv("ONCEWARD_SERVER")) }

// embedded reports whether the command uses the embedded Temporal, and so may host a worker.
func (a *app) embedded() bool { return a.client != nil && a.client.Embedded() }

// connectRemote is connect for a command that goes through a gateway. It touches no home.
func (a *app) connectRemote(run func() error) (err error) {
	token := cmp.Or(a.token, os.Getenv("ONCEWARD_TOKEN"))
	switch {
	case token == "":
		return cli.UsageError(`a gateway needs a token: set ONCEWARD_TOKEN to one from "starter tokens new"`)
	case a.key != "":
		return cli.UsageError("--key does nothing with --server: the gateway signs for the holder of the token")
	}
	if a.gateway, err = remote.New(remote.Config{URL: a.serverURL(), Token: token}); err != nil {
		return err
	}
	a.api = a.gateway
	return run()
}

// direct is connected for a command that no gateway offers.
func (a *app) direct(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if a.serverURL() != "" {
			return notRemote(`"` + cmd.CommandPath() + `" needs the store itself`)
		}
		return a.connected(run)(cmd, args)
	}
}

func notRemote(why string) error {
	return cli.UsageError("%s, and does not work through a gateway; run it without --server or ONCEWARD_SERVER, where the workers' store can be reached", why)
}

// remoteAgent returns the gateway's agent that has this name or is defined in this file. If
// none is named, the gateway must serve just one.
func (a *app) remoteAgent(ctx context.Context, named string) (string, error) {
	identity, err := a.gateway.Identity(ctx)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(identity.Agents, named):
		return named, nil
	case named == "" && len(identity.Agents) == 1:
		return identity.Agents[0], nil
	}
	if _, err := os.Stat(named); err != nil {
		return "", cli.UsageError("name one of the gateway's agents with --agent: %s", cmp.Or(strings.Join(identity.Agents, ", "), "it serves none"))
	}
	file, err := agentfile.Load(named)
	if err != nil {
		return "", err
	}
	return file.Agent.Name, nil
}
