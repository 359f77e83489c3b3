package approval

import (
	"fmt"
	"slices"
	"strings"
)

const groupPrefix = "group:"

func isGroup(approver string) bool { return strings.HasPrefix(approver, groupPrefix) }

// Person is whoever signed something. The zero Person is the anonymous sender
// of an unsigned decision.
type Person struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
}

// Requirement is one condition that approvals must meet.
type Requirement struct {
	Approvers []string `json:"approvers"`
	Quorum    int      `json:"quorum"`
	// Why is the condition that the call matched, if there is one.
	Why string `json:"why,omitempty"`
}

func (r Requirement) String() string {
	who := strings.Join(r.Approvers, ", ")
	if who == "" {
		who = "the agent's approvers"
	}
	if r.Why != "" {
		return fmt.Sprintf("%d of %s (%s)", r.Quorum, who, r.Why)
	}
	return fmt.Sprintf("%d of %s", r.Quorum, who)
}

// Admits reports whether the person is one of the approvers.
func (r Requirement) Admits(p Person) bool {
	return slices.ContainsFunc(r.Approvers, func(approver string) bool {
		if group, ok := strings.CutPrefix(approver, groupPrefix); ok {
			return slices.ContainsFunc(p.Groups, func(g string) bool { return strings.EqualFold(g, group) })
		}
		return strings.EqualFold(approver, p.Name)
	})
}

// Missing is how many more approvers are needed after these. A person counts
// once, however many keys they sign with.
func (r Requirement) Missing(approvers []Person) int {
	counted := map[string]bool{}
	for _, p := range approvers {
		if r.Admits(p) {
			counted[strings.ToLower(p.Name)] = true
		}
	}
	return max(0, r.Quorum-len(counted))
}
