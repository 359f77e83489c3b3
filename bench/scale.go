package main

import (
	"cmp"
	"fmt"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/tools"
)

// scale times each feature at its usual size and at ten times that. A growth above 10
// is a cost that grows faster than its work.
func (b *bench) scale() error {
	turn := func(j job) func() error {
		return func() error {
			_, err := b.finish(j)
			return err
		}
	}
	short := standard.with(func(j *job) { j.Steps = 5 })
	// session makes a session of that many steps to work on.
	session := func(steps int, fn func(id string) error) (func() error, error) {
		s, err := b.client.Run(b.ctx, standard.with(func(j *job) { j.Steps = steps }).message())
		return func() error { return fn(s.ID) }, err
	}
	features := []struct {
		name  string
		usual int
		// prepare returns the work to time, at a size.
		prepare func(size int) (func() error, error)
	}{
		{"calls_per_step", 10, func(n int) (func() error, error) { return turn(short.with(func(j *job) { j.Reads = n })), nil }},
		{"result_kib", 100, func(n int) (func() error, error) { return turn(short.with(func(j *job) { j.Bytes = n << 10 })), nil }},
		{"turn_after_steps", 50, func(n int) (func() error, error) {
			return session(n, func(id string) error {
				m := short.message()
				m.Session = id
				_, err := b.client.Run(b.ctx, m)
				return err
			})
		}},
		{"show_steps", 50, func(n int) (func() error, error) {
			return session(n, func(id string) error { return errorOf(b.client.Session(b.ctx, id)) })
		}},
		{"export_steps", 50, func(n int) (func() error, error) {
			return session(n, func(id string) error { return errorOf(b.client.Export(b.ctx, id)) })
		}},
		{"fork_steps", 50, func(n int) (func() error, error) {
			return session(n, func(id string) error { return errorOf(b.client.Fork(b.ctx, onceward.Fork{Session: id})) })
		}},
		{"delete_among_forks", 20, func(n int) (func() error, error) {
			var id string
			_, err := session(50, nil)
			sessions, listErr := b.client.Sessions(b.ctx, "", onceward.Page{Limit: 1})
			for err = cmp.Or(err, listErr); n > 0 && err == nil; n-- {
				id = sessions[0].ID
				err = errorOf(b.client.Fork(b.ctx, onceward.Fork{Session: id}))
			}
			return func() error {
				return cmp.Or(errorOf(b.client.Fork(b.ctx, onceward.Fork{Session: id, As: "doomed"})), b.client.Delete(b.ctx, "doomed"))
			}, err
		}},
		{"list_sessions", 25, func(n int) (func() error, error) {
			return func() error { return errorOf(b.client.Sessions(b.ctx, "", onceward.Page{Limit: n})) }, nil
		}},
		{"start_with_tools", 50, func(n int) (func() error, error) {
			many := agent(nil)
			for i := range n {
				spec, _ := many.Tools[0].Spec()
				spec.Name = fmt.Sprint("read", i)
				many.Tools = append(many.Tools, tools.Tool(spec))
			}
			return func() error { return errorOf(many.Check()) }, nil
		}},
	}
	return b.withWorkers(nil, func(*plain) error {
		for _, feature := range features {
			var times []float64
			for _, size := range []int{feature.usual, 10 * feature.usual} {
				work, err := feature.prepare(size)
				if err != nil {
					return err
				}
				took, err := typical(5, work)
				if times = append(times, took); err != nil {
					return fmt.Errorf("%s: %w", feature.name, err)
				}
				b.report(fmt.Sprintf("scale_%s_%d_ms", feature.name, size), took)
			}
			b.report("scale_"+feature.name+"_growth", times[1]/times[0])
		}
		return nil
	})
}

func errorOf[T any](_ T, err error) error { return err }
