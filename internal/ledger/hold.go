package ledger

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"

	"github.com/onceward/onceward/store"
)

// holds lists the earlier writes, among the session's notable calls, that a call
// might repeat. A call with any is held for a person.
func (b *Book) holds(c *store.Call, notable []*store.Call) (holds []store.Hold) {
	var businessKey []string
	if tool := b.Agent.Tool(c.Tool); tool != nil {
		businessKey = tool.BusinessKey
	}
	for _, earlier := range notable {
		if mightRepeat(c, earlier, businessKey) {
			hold := store.Hold{Key: earlier.Key, Arguments: earlier.Arguments, Status: earlier.Status, Interrupt: earlier.Interrupt}
			if earlier.Child != "" {
				hold.Interrupt = "what session " + earlier.Child + " waits for"
			}
			holds = append(holds, hold)
		}
	}
	return holds
}

// differ reports whether two sets of arguments are plainly about different
// things. A model that retries may reword, so 1042 is "1042" and 1042.0, case
// and outer space do not count, and a missing or nested value could be anything.
func differ(a, b json.RawMessage, businessKey []string) bool {
	var left, right map[string]json.RawMessage
	if json.Unmarshal(a, &left) != nil || json.Unmarshal(b, &right) != nil {
		return false
	}
	return slices.ContainsFunc(businessKey, func(name string) bool {
		l, r := scalar(left[name]), scalar(right[name])
		return l != "" && r != "" && !strings.EqualFold(l, r)
	})
}

func scalar(raw json.RawMessage) string {
	var number json.Number
	var s string
	switch {
	case len(raw) < 64 && json.Unmarshal(raw, &number) == nil:
		if _, err := number.Float64(); err == nil {
			if exact, ok := new(big.Rat).SetString(number.String()); ok {
				return exact.RatString()
			}
		}
	case json.Unmarshal(raw, &s) == nil:
		return strings.TrimSpace(s)
	}
	return ""
}
