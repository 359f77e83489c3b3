package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/store"
)

func (a *app) tokensCommand() *cobra.Command {
	var tenant string
	inTenant := func(run action) func(*cobra.Command, []string) error {
		return a.direct(func(ctx context.Context, args []string) error {
			if err := approval.CheckName(tenant); err != nil {
				return cli.UsageError("--tenant: %v", err)
			}
			return run(onceward.WithTenant(ctx, tenant), args)
		})
	}
	list := inTenant(func(ctx context.Context, _ []string) error { return a.showTokens(a.client.Tokens(ctx)) })
	tokens := &cobra.Command{Use: "tokens", Short: "Make, list and revoke the tokens that a gateway accepts", Args: cobra.NoArgs, RunE: list}
	tokens.PersistentFlags().StringVar(&tenant, "tenant", store.DefaultTenant, "the tenant's `name`")
	tokens.AddCommand(a.newTokenCommand(inTenant), &cobra.Command{
		Use:   "list",
		Short: "List the tokens, and the browsers that are signed in",
		Args:  arguments(),
		RunE:  list,
	}, &cobra.Command{
		Use:   "revoke NAME|ID",
		Short: "Revoke a token, or all of a person's; its streams and cookies end too",
		Args:  arguments("NAME or ID"),
		RunE: inTenant(func(ctx context.Context, args []string) error {
			return a.showTokens(a.client.RevokeToken(ctx, args[0]))
		}),
	})
	return tokens
}

func (a *app) newTokenCommand(inTenant func(action) func(*cobra.Command, []string) error) *cobra.Command {
	var grant onceward.Grant
	var use, approve bool
	cmd := &cobra.Command{
		Use:   "new [NAME] [--use] [--approve] [--group GROUP]",
		Short: "Make a token for a person or an application (default: you)",
		Long: `Make a token for a person or an application, and print its secret, which is not stored.
Either right lets its holder read the tenant's sessions. With neither flag it gets --use alone.`,
		Example: `  starter tokens new storefront --use
  starter tokens new --approve --group finance --expires 720h`,
		Args: arguments("[NAME]"),
		RunE: inTenant(func(ctx context.Context, args []string) error {
			if grant.Life <= 0 {
				return cli.UsageError("--expires must be positive")
			}
			grant.Name, grant.Groups = append(args, onceward.LocalUser())[0], groupNames(grant.Groups)
			if use || !approve {
				grant.Rights = append(grant.Rights, onceward.RightUse)
			}
			if approve {
				grant.Rights = append(grant.Rights, onceward.RightApprove)
			}
			secret, token, err := a.client.NewToken(ctx, grant)
			if err != nil {
				return err
			}
			a.say("Made the token %s for %s, who may %s, until %s. Its secret is shown only now:", token.ID, token.Name, rights(*token), moment(token.ExpiresAt))
			a.print(struct {
				*onceward.Token
				Secret string `json:"token"`
			}{token, secret}, func() { fmt.Fprintln(a.out, secret) })
			return nil
		}),
	}
	cmd.Flags().BoolVar(&use, "use", false, "let it start, write to, fork, cancel, close and delete sessions")
	cmd.Flags().BoolVar(&approve, "approve", false, "let it decide what the agent's policy lets this person decide")
	cmd.Flags().StringSliceVar(&grant.Groups, "group", nil, "a `group` that the person belongs to; repeat for more")
	cmd.Flags().DurationVar(&grant.Life, "expires", onceward.DefaultTokenLife, "how long it lasts")
	return cmd
}

func rights(token onceward.Token) string {
	var names []string
	for _, right := range token.Rights {
		names = append(names, string(right))
	}
	return strings.Join(names, " and ")
}

func (a *app) showTokens(tokens []onceward.Token, err error) error {
	if err != nil {
		return err
	}
	a.print(tokens, func() {
		rows := [][]string{{"ID", "NAME", "GROUPS", "KIND", "MAY", "STATUS"}}
		for _, token := range tokens {
			status := "until " + moment(token.ExpiresAt)
			if !token.RevokedAt.IsZero() {
				status = "revoked"
			} else if !token.Valid(time.Now()) {
				status = "expired"
			}
			rows = append(rows, []string{token.ID, token.Name, strings.Join(token.Groups, ","), string(token.Kind), rights(token), status})
		}
		a.table(rows, `There are no tokens. "starter tokens new" makes one.`)
	})
	return nil
}
