package compact

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

type transcript []message.Message

func (t transcript) backward() iter.Seq[*store.Entry] {
	return func(yield func(*store.Entry) bool) {
		for i, m := range slices.Backward(t) {
			m.Parts = slices.Clone(m.Parts)
			if !yield(&store.Entry{ID: fmt.Sprint(i), Content: fmt.Sprint(i), Message: m}) {
				return
			}
		}
	}
}

// Wherever the budget makes the cut fall, and however often.
func TestNoCompactionPartsACallFromItsResultOrLosesAWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, writes := transcript{message.New(message.User, "go")}, 0
		var window Window
		known := ""
		load := func() {
			window = Load(all.backward(), known, window, Limits(0))
			known = fmt.Sprint(len(all) - 1)
			require.Equal(t, Load(all.backward(), "", Window{}, Limits(0)).Messages, window.Messages, "a cold worker sees the same")
		}
		for step := range rapid.IntRange(1, 12).Draw(t, "steps") {
			calls, results := message.Message{Role: message.Assistant}, transcript{}
			for i := range rapid.IntRange(1, 3).Draw(t, "calls") {
				result := message.Result{Key: fmt.Sprint(step, "/", i), Tool: "t", Status: message.Done, Write: rapid.Bool().Draw(t, "write")}
				result.Parts = []message.Part{message.Text(strings.Repeat("x", rapid.IntRange(0, 900).Draw(t, "size")))}
				calls.Parts = append(calls.Parts, message.Part{Kind: message.KindCall, Call: &message.Call{Key: result.Key, Tool: "t"}})
				if results = append(results, result.Message()); result.Write {
					writes++
				}
			}
			all = append(append(all, calls), results...)
			load()
			for range rapid.IntRange(0, 2).Draw(t, "compactions") {
				plan, _ := window.Plan(rapid.IntRange(1024, 12_000).Draw(t, "budget"))
				all = append(all, plan.Summary("prose"))
				load()
			}

			var open []*message.Call
			seen := 0
			for _, m := range window.Messages {
				result := m.Result()
				require.Equal(t, len(open) > 0, result != nil)
				if result == nil {
					open = m.Calls()
					continue
				}
				require.Equal(t, open[0].Key, result.Key)
				if open = open[1:]; result.Write {
					seen++
				}
			}
			require.Empty(t, open)
			if window.summary != nil {
				seen += window.summary.Counts["t done"]
			}
			require.Equal(t, writes, seen)
		}
	})
}
