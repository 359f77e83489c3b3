package text

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/jsonx"
)

func TestLineHidesNothingAndKeepsTheValueOfJSON(t *testing.T) {
	assert.Equal(t, `a\u001b[2J\u202e\u200b\u000a\udb40\udc41é`, Line("a\x1b[2J\u202e\u200b\n\U000e0041é"))
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.String().Draw(t, "s")
		shown := Line(string(jsonx.Must(s)))
		require.False(t, strings.ContainsFunc(shown, Hidden))
		var back string
		require.NoError(t, json.Unmarshal([]byte(shown), &back))
		require.Equal(t, s, back)
	})
}

func TestShellMakesOneWord(t *testing.T) {
	const word = "it's $(false) `x` \\ \"*\" ;\n"
	out, err := exec.Command("sh", "-c", "printf %s "+Shell(word)).Output()
	require.NoError(t, err)
	assert.Equal(t, word, string(out))
}
