//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	playRole()
	m.Run()
}

func short(t *testing.T, plain bool) result {
	t.Parallel()
	result, err := run(t.Context(), options{enough: 30, workers: 3, atOnce: 12, seed: 1, plain: plain})
	require.NoError(t, err)
	t.Log("\n", result)
	require.GreaterOrEqual(t, result.injected(), 30)
	return result
}

func TestNoFaultRepeatsARefund(t *testing.T) {
	assert.Empty(t, short(t, false).violations)
}

func TestTheHarnessCatchesAPlainActivity(t *testing.T) {
	assert.Positive(t, short(t, true).violations["orders refunded more than once"])
}
