package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/gateway/remote"
)

// work is one use of a feature, through the API and as the arguments of starter. Either
// is nil where there is no such way.
type work struct {
	api  func(onceward.API) error
	args []string
}

// feature makes its work at a size. Session is one that has taken that many steps.
type feature struct {
	name  string
	usual int
	steps bool
	work  func(size int, session string) work
}

func (b *bench) features() []feature {
	short := standard.with(func(j *job) { j.Steps = 5 })
	turn := func(session string, j job) work {
		m := j.message()
		m.Session = session
		return work{func(api onceward.API) error {
			cursor, err := api.Send(b.ctx, m)
			if err == nil {
				_, err = api.Follow(b.ctx, cursor, nil)
			}
			return err
		}, []string{"run", "--session", session, m.Text}}
	}
	return []feature{
		{"calls_per_step", 10, false, func(n int, s string) work { return turn(s, short.with(func(j *job) { j.Reads = n })) }},
		{"result_kib", 100, false, func(n int, s string) work { return turn(s, short.with(func(j *job) { j.Bytes = n << 10 })) }},
		{"turn_after_steps", 50, true, func(_ int, s string) work { return turn(s, short) }},
		{"show_steps", 50, true, func(_ int, s string) work {
			return work{func(api onceward.API) error { return errorOf(api.Session(b.ctx, s)) }, []string{"show", s}}
		}},
		{"export_steps", 50, true, func(_ int, s string) work {
			return work{args: []string{"export", s}}
		}},
		{"fork_steps", 50, true, func(_ int, s string) work {
			return work{func(api onceward.API) error { return errorOf(api.Fork(b.ctx, onceward.Fork{Session: s})) }, []string{"fork", s}}
		}},
		{"delete_among_forks", 25, false, func(n int, s string) work {
			forks := []string{}
			for range n + 10 {
				if fork, err := b.client.Fork(b.ctx, onceward.Fork{Session: s}); err == nil {
					forks = append(forks, fork.ID)
				}
			}
			return work{api: func(api onceward.API) error {
				defer func() { forks = forks[1:] }()
				return api.Delete(b.ctx, forks[0])
			}}
		}},
		{"list_sessions", 25, false, func(n int, _ string) work {
			return work{func(api onceward.API) error { return errorOf(api.Sessions(b.ctx, "", onceward.Page{Limit: n})) }, []string{"list", "--limit", strconv.Itoa(n)}}
		}},
		{"check_tools", 50, false, func(n int, _ string) work {
			path, file := filepath.Join(b.home, "many.yaml"), "name: many\nmodel: {provider: openai-compatible, name: m, base_url: 'http://localhost:1'}\ntools:\n"
			for i := range n {
				file += fmt.Sprintf("- {name: t%d, effect: irreversible, approval: 'args.n > %[1]d', input: {type: object, properties: {n: {type: integer}}}, http: {method: POST, url: 'http://localhost:1/{n}'}}\n", i)
			}
			_ = os.WriteFile(path, []byte(file), 0o600) // If it fails, so does check.
			return work{args: []string{"check", path}}
		}},
	}
}

// scale times each feature through Go, HTTP and the CLI, at its usual size and at ten times that.
func (b *bench) scale() error {
	starter, err := b.buildStarter()
	if err != nil {
		return err
	}
	gate, err := gateway.New(b.ctx, b.client, gateway.Config{Agents: []string{agentName}})
	if err != nil {
		return err
	}
	server := httptest.NewServer(gate)
	defer server.Close()
	token, _, tokenErr := b.client.NewToken(b.ctx, onceward.Grant{Person: approval.Person{Name: "bench"}, Rights: []onceward.Right{onceward.RightUse}})
	overHTTP, err := remote.New(remote.Config{URL: server.URL, Token: token})
	if err := cmp.Or(tokenErr, err); err != nil {
		return err
	}

	return b.withWorkers(nil, func(*plain) error {
		for _, f := range b.features() {
			for _, size := range []int{f.usual, 10 * f.usual} {
				s, err := b.client.Run(b.ctx, standard.with(func(j *job) { j.Steps = map[bool]int{true: size, false: 5}[f.steps] }).message())
				if err != nil {
					return err
				}
				w, ways := f.work(size, s.ID), map[string]func() error{}
				if w.api != nil {
					ways["go"], ways["http"] = func() error { return w.api(b.client) }, func() error { return w.api(overHTTP) }
				}
				if w.args != nil {
					ways["cli"] = func() error { return starter(w.args...) }
				}
				for _, way := range slices.Sorted(maps.Keys(ways)) {
					took, err := typical(3, ways[way])
					if err != nil {
						return fmt.Errorf("%s by %s: %w", f.name, way, err)
					}
					b.report(fmt.Sprintf("scale_%s_%d_%s_ms", f.name, size, way), took)
				}
			}
		}
		return nil
	})
}

// buildStarter returns a function that runs the CLI on the bench's home.
func (b *bench) buildStarter() (func(args ...string) error, error) {
	path := filepath.Join(b.home, "starter")
	if out, err := exec.Command("go", "build", "-o", path, "github.com/onceward/onceward/starter").CombinedOutput(); err != nil { //nolint:gosec // The path is ours.
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	return func(args ...string) error {
		cmd := exec.Command(path, args...) //nolint:gosec // It was just built.
		cmd.Env = append(os.Environ(), "ONCEWARD_HOME="+b.home)
		return cmd.Run()
	}, nil
}

func errorOf[T any](_ T, err error) error { return err }
