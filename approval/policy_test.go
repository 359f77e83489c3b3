package approval

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRequirements(t *testing.T) {
	policy := Policy{When: Expr("args.cents > 100"), Tiers: []Tier{
		{When: Expr("args.cents > 10000"), Approvers: []string{"group:finance"}, Quorum: 2},
		{When: Expr("has(args.abroad) && args.abroad"), Approvers: []string{"group:compliance"}},
	}}.WithDefaults(false, []string{"lead"})
	require.NoError(t, policy.Check())
	for args, want := range map[string][]string{
		`{"cents":100}`:                 nil,
		`{"cents":100.5}`:               {"lead"},
		`{"cents":1e5}`:                 {"group:finance"},
		`{"cents":1,"abroad":true}`:     {"group:compliance"},
		`{"cents":10001,"abroad":true}`: {"group:finance", "group:compliance"},
		// What cannot be evaluated needs all that it might have needed.
		`{"cents":"many"}`:                     {"group:finance", "lead"},
		`{"cents":100.00000000000000000001}`:   {"group:finance", "lead"},
		`{"cents":1,"abroad":"perhaps"}`:       {"group:compliance", "lead"},
		`{"cents":-99999999999999999999999.5}`: {"group:finance", "lead"},
	} {
		var got []string
		for _, need := range policy.Requirements(json.RawMessage(args)) {
			got = append(got, need.Approvers...)
		}
		assert.Equal(t, want, got, args)
	}
}

func TestAnyPolicyButTheZeroOneGates(t *testing.T) {
	gates := func(p Policy, irreversible bool) bool {
		return len(p.WithDefaults(irreversible, nil).Requirements(json.RawMessage(`{}`))) > 0
	}
	assert.True(t, gates(Policy{}, true))
	assert.False(t, gates(Policy{}, false))
	assert.True(t, gates(Policy{Approvers: []string{"lead"}}, false))
	assert.False(t, gates(Policy{When: Never()}, true))
}

func TestAQuorumThatCannotBeMetIsAMistake(t *testing.T) {
	assert.ErrorContains(t, Policy{Approvers: []string{"lead", "Lead"}, Quorum: 2}.WithDefaults(true, nil).Check(), "quorum: is 2")
}

func TestASignatureServesOnePurpose(t *testing.T) {
	signer, err := NewSigner(Person{Name: "lead"})
	require.NoError(t, err)
	ring := Keyring(func(id string) (Key, bool) { return signer.Key(), id == signer.Key().ID })
	token, err := signer.Sign(ForRequest, "claims")
	require.NoError(t, err)
	_, err = ring.Verify(ForRequest, token, "claims")
	assert.NoError(t, err)
	_, err = ring.Verify(ForDecision, token, "claims")
	assert.Error(t, err)
}
