//go:build unix

package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/pgtest"
)

func TestMain(m *testing.M) {
	playRole()
	m.Run()
}

func short(t *testing.T, o options) result {
	t.Parallel()
	o.enough, o.workers, o.atOnce, o.seed = 30, 3, 12, 1
	result, err := run(t.Context(), o)
	require.NoError(t, err)
	t.Log("\n", result)
	require.GreaterOrEqual(t, result.injected(), 30)
	return result
}

func TestNoFaultRepeatsARefund(t *testing.T) {
	assert.Empty(t, short(t, options{}).violations)
}

func TestTheHarnessCatchesAPlainActivity(t *testing.T) {
	assert.Positive(t, short(t, options{plain: true}).violations["orders refunded more than once"])
}

func TestNoFaultRepeatsARefundInAFleet(t *testing.T) {
	pgtest.Require(t)
	if _, err := exec.LookPath("temporal"); err != nil {
		t.Skip("the temporal CLI is not on the PATH")
	}
	assert.Empty(t, short(t, options{external: true}).violations)
}
