package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
)

func (a *app) keysCommand() *cobra.Command {
	var groups []string
	keys := &cobra.Command{Use: "keys", Short: "Make, list and revoke the keys that sign decisions", Args: cobra.NoArgs, RunE: a.direct(a.listKeys)}
	create := &cobra.Command{
		Use:     "new [NAME] [--group GROUP]",
		Aliases: []string{"make", "create"},
		Short:   "Make and trust a key for a person (default: you)",
		Args:    arguments("[NAME]"),
		RunE: a.direct(func(ctx context.Context, args []string) error {
			name := append(args, onceward.LocalUser())[0]
			signer, err := a.client.NewKey(ctx, approval.Person{Name: name, Groups: groupNames(groups)})
			if err != nil {
				return err
			}
			a.print(struct {
				approval.Key
				File string `json:"file"`
			}{signer.Key(), a.client.KeyPath(name)}, func() {
				fmt.Fprintf(a.out, "Made and trusted a key for %s. Sign with it by --key %[1]s.\nIts private half is %s: move that to where only its owner can read it.\n", name, a.client.KeyPath(name))
			})
			return nil
		}),
	}
	trust := &cobra.Command{
		Use:   "trust NAME PUBLIC [--group GROUP]",
		Short: "Trust a public key that was made elsewhere, or set a key's groups",
		Args:  arguments("NAME", "PUBLIC"),
		RunE: a.direct(func(ctx context.Context, args []string) error {
			public, err := base64.StdEncoding.DecodeString(args[1])
			if err != nil {
				return cli.UsageError(`PUBLIC is a key in base64, as "starter keys list" shows it`)
			}
			if err := a.client.TrustKey(ctx, approval.Key{Person: approval.Person{Name: args[0], Groups: groupNames(groups)}, Public: public}); err != nil {
				return err
			}
			return a.listKeys(ctx, nil)
		}),
	}
	for _, cmd := range []*cobra.Command{create, trust} {
		cmd.Flags().StringSliceVar(&groups, "group", nil, "a `group` that the person belongs to; repeat for more")
	}
	keys.AddCommand(create, trust, &cobra.Command{
		Use:   "list",
		Short: `List the public keys; with --json, as "starter verify" takes them`,
		Args:  arguments(),
		RunE:  a.direct(a.listKeys),
	}, &cobra.Command{
		Use:   "revoke NAME|ID",
		Short: "Revoke a key, or all of a person's; approvals that it signed stop counting",
		Args:  arguments("NAME or ID"),
		RunE: a.direct(func(ctx context.Context, args []string) error {
			revoked, err := a.client.RevokeKey(ctx, args[0])
			if err == nil {
				a.print(revoked, func() { a.renderKeys(revoked) })
			}
			return err
		}),
	})
	return keys
}

// groupNames takes "group:finance" for "finance", as a policy writes it.
func groupNames(groups []string) []string {
	for i, group := range groups {
		groups[i] = strings.TrimPrefix(group, "group:")
	}
	return groups
}

func (a *app) listKeys(ctx context.Context, _ []string) error {
	keys, err := a.client.Keys(ctx)
	if err == nil {
		a.print(keys, func() { a.renderKeys(keys) })
	}
	return err
}

func (a *app) renderKeys(keys []approval.Key) {
	rows := [][]string{{"NAME", "GROUPS", "STATUS", "ID", "PUBLIC"}}
	for _, key := range keys {
		status := "trusted"
		if !key.RevokedAt.IsZero() {
			status = "revoked"
		}
		rows = append(rows, []string{key.Name, strings.Join(key.Groups, ","), status, key.ID, base64.StdEncoding.EncodeToString(key.Public)})
	}
	a.table(rows, `There are no keys. "starter keys new" makes yours.`)
}
