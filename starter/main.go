// Command starter starts, follows and decides Onceward sessions.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/worker"
	"golang.org/x/term"

	"github.com/onceward/onceward/internal/cli"
)

func main() {
	// Otherwise the SDK hashes the whole program when a worker starts, which is most of a command's time.
	worker.SetBinaryChecksum("starter")

	a := &app{out: os.Stdout, log: os.Stderr}
	root := &cobra.Command{
		Use:   "starter",
		Short: "Start, follow and decide agent sessions",
		Long: `Start, follow and decide agent sessions. New here? Try "starter demo".

Temporal is the one that TEMPORAL_ADDRESS or the Temporal profile names. With neither,
it runs embedded in ONCEWARD_HOME, and starter hosts whatever is not running. With
--server, it needs only that gateway and a token.

Exit codes: 0 done, accepted or listed; 1 failed or refused; 2 bad usage or
configuration; 3 still waiting.`,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print one JSON value, and ask nothing")
	flags.StringVar(&a.key, "key", "", "the `name` or file of the key to sign with (default $ONCEWARD_KEY, else your user name)")
	flags.StringVar(&a.server, "server", "", "go through the gateway at this `URL` (default $ONCEWARD_SERVER)")
	flags.StringVar(&a.token, "token", "", "the gateway's API `token`; $ONCEWARD_TOKEN keeps it out of the process list")
	a.terminal = term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))

	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Get started", []*cobra.Command{a.demoCommand(), a.initCommand(), a.checkCommand()}},
		{"Sessions", []*cobra.Command{
			a.runCommand(), a.chatCommand(), a.waitCommand(), a.listCommand(), a.showCommand(), a.artifactCommand(),
			a.cancelCommand(), a.undoCommand(), a.forkCommand(), a.closeCommand(), a.deleteCommand(),
		}},
		{"Decisions", []*cobra.Command{a.pendingCommand(), a.approveCommand(), a.denyCommand(), a.respondCommand(), a.restartCommand(), a.resolveCommand()}},
		{"Keys and audit", []*cobra.Command{a.keysCommand(), a.tokensCommand(), a.exportCommand(), a.verifyCommand(), a.decryptCommand()}},
		{"Operations", []*cobra.Command{a.doctorCommand(), a.pruneCommand(), a.resealCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	cli.Main(root)
}
