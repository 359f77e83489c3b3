package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
)

func (a *app) exportCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "export SESSION [--output FILE]",
		Short: "Write a session's audit record, sealed with your key",
		Args:  arguments("SESSION"),
		RunE: a.direct(func(ctx context.Context, args []string) error {
			export, err := a.client.Export(ctx, args[0])
			if err != nil {
				return err
			}
			return a.writeExport(jsonx.Must(export), path, export.Encrypted != nil)
		}),
	}
	return outputFlag(cmd, &path)
}

func (a *app) decryptCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "decrypt FILE [--output FILE]",
		Short: "Write a readable copy of an encrypted export, with ONCEWARD_ENCRYPTION_KEYS",
		Args:  arguments("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			export, err := readExport(args[0])
			if err != nil {
				return err
			}
			return a.writeExport(export, path, false)
		},
	}
	return outputFlag(cmd, &path)
}

func outputFlag(cmd *cobra.Command, path *string) *cobra.Command {
	cmd.Flags().StringVarP(path, "output", "o", "", "the `file` to write (default: standard output)")
	return cmd
}

func (a *app) writeExport(export []byte, path string, encrypted bool) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(export), "", "  "); err != nil {
		return err
	}
	if indented.WriteByte('\n'); path == "" {
		_, err := indented.WriteTo(a.out)
		return err
	}
	if err := maybe.WriteFile(path, indented.Bytes(), 0o600); err != nil {
		return err
	}
	a.print(map[string]any{"file": path, "encrypted": encrypted}, func() {
		if fmt.Fprintf(a.out, "Wrote %s.\n", line(path)); encrypted {
			fmt.Fprintf(a.out, "It is encrypted, as the store is. Read it with: starter decrypt %s\n", text.Shell(path))
		}
	})
	return nil
}

// readExport reads an export, and decrypts it if need be.
func readExport(path string) ([]byte, error) {
	raw, err := readText(path)
	if err != nil {
		return nil, err
	}
	if raw, err = audit.Decrypt(raw, os.Getenv("ONCEWARD_ENCRYPTION_KEYS")); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return raw, nil
}

func (a *app) verifyCommand() *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   "verify FILE --keys FILE",
		Short: "Check an export offline, against public keys that you trust",
		Example: `  starter keys list --json > keys.json
  starter verify ticket-7.json --keys keys.json`,
		Args: arguments("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			keys, err := readKeys(paths)
			if err != nil {
				return err
			}
			raw, err := readExport(args[0])
			if err != nil {
				return err
			}
			report, err := audit.Verify(raw, keys)
			if err != nil {
				return fmt.Errorf("%s does not verify: %w", args[0], err)
			}
			a.print(report, func() { a.renderReport(report) })
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&paths, "keys", nil, "a `file` of public keys, from \"starter keys list --json\"; repeat for more")
	_ = cmd.MarkFlagRequired("keys")
	return cmd
}

// readText reads a file that a shell may have redirected as UTF-16.
func readText(path string) ([]byte, error) {
	raw, err := os.ReadFile(path) //nolint:gosec // The user names their own file.
	if err != nil {
		return nil, cli.UsageError("%v", err)
	}
	raw, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return raw, err
}

func readKeys(paths []string) (keys []approval.Key, err error) {
	for _, path := range paths {
		raw, err := readText(path)
		if err != nil {
			return nil, err
		}
		var more []approval.Key
		if err := json.Unmarshal(raw, &more); err != nil {
			return nil, cli.UsageError(`%s is not a list of keys from "starter keys list --json": %v`, path, err)
		}
		keys = append(keys, more...)
	}
	return keys, nil
}

func (a *app) renderReport(r *audit.Report) {
	fmt.Fprintf(a.out, "Verified: session %s of the agent %s, sealed by %s.\n%d records, %d signed requests, %d signed decisions.\n",
		line(r.Session), line(r.Agent), line(r.SealedBy), r.Records, r.Requests, r.Decisions)
	if r.Unsigned > 0 {
		fmt.Fprintf(a.out, "%d requests or decisions are unsigned: anyone with access to Temporal could have sent them.\n", r.Unsigned)
	}
	if len(r.Revoked) > 0 {
		fmt.Fprintf(a.out, "Signed with a key that has been revoked: %s.\n", line(strings.Join(r.Revoked, ", ")))
	}
	fmt.Fprintf(a.out, "\nThis proves:\n  - %s\nIt does not prove:\n  - %s\n",
		block(strings.Join(r.Proves, "\n  - ")), block(strings.Join(r.DoesNotProve, "\n  - ")))
}
