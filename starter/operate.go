package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
)

// age is a flag's value: a positive duration, which may be in days.
type age time.Duration

func (a age) MarshalText() ([]byte, error) {
	if a == 0 {
		return nil, nil
	}
	return []byte(time.Duration(a).String()), nil
}

func (a *age) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if days, ok := strings.CutSuffix(string(text), "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if *a = age(d); err != nil || d <= 0 {
		return errors.New("write a time such as 90d or 12h")
	}
	return nil
}

func (a *app) pruneCommand() *cobra.Command {
	var idle age
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune --idle-for AGE [--dry-run]",
		Short: "Delete old sessions, in every tenant",
		Long: `Delete, for good and in every tenant, the sessions in which nothing has happened for a
while. One with an open turn or an unknown outcome is always kept.`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			pruned, err := a.client.Prune(ctx, time.Now().Add(-time.Duration(idle)), dryRun)
			if err != nil {
				return fmt.Errorf("stopped after %d sessions, and can be run again: %w", pruned.Deleted, err)
			}
			a.print(struct {
				onceward.Pruned
				DryRun bool `json:"dry_run"`
			}{pruned, dryRun}, func() {
				verb := "deleted"
				if dryRun {
					verb = "that would be deleted"
				}
				fmt.Fprintf(a.out, "Sessions %s: %d. Kept for an open turn or an unknown outcome: %d.\n", verb, pruned.Deleted, pruned.Kept)
			})
			return nil
		}),
	}
	cmd.Flags().TextVar(&idle, "idle-for", idle, "the least `age` of a session's last event, such as 90d or 12h")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count")
	_ = cmd.MarkFlagRequired("idle-for")
	return cmd
}

func (a *app) resealCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reseal",
		Short: "Encrypt the whole store with the first encryption key",
		Long: `Encrypt the whole store with the first key of ONCEWARD_ENCRYPTION_KEYS. Workers may run
meanwhile, once they all have that key first. Temporal's histories are not rewritten, and
need their keys for as long as they are kept.`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			rows, err := a.client.Reseal(ctx)
			if err == nil {
				a.print(map[string]int{"resealed": rows}, func() {
					fmt.Fprintf(a.out, "Rows resealed: %d. Keep the older keys for as long as Temporal has a history that used them.\n", rows)
				})
			}
			return err
		}),
	}
}
