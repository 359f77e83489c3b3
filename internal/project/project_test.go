// Package project holds checks of the repository as a whole.
package project

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/onceward/onceward"
)

// layers lists the public packages from the bottom up. A package imports only from layers
// below its own, and from below its own folder.
var layers = [][]string{
	{"message", "approval"},
	{"models"},
	{"tools"},
	{"store", "workflows", "middleware"},
	{"activities", "audit"},
	{""},
	{"embedded", "agentfile", "gateway", "telemetry", "oncewardtest"},
	{"worker", "starter", "examples", "bench", "tests"},
}

func layerOf(pkg string) (top string, layer int) {
	top, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/"), "/")
	return top, slices.IndexFunc(layers, func(tops []string) bool { return slices.Contains(tops, top) })
}

func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		own, layer := layerOf(packages[0])
		if own == "internal" || own == "deploy" {
			continue
		}
		require.GreaterOrEqual(t, layer, 0, "%s has no layer", packages[0])
		for _, dependency := range packages[1:] {
			if top, below := layerOf(dependency); strings.HasPrefix(dependency, module) && top != own {
				assert.Less(t, below, layer, "%s depends on %s", packages[0], dependency)
			}
			if own == "workflows" {
				assert.NotRegexp(t, `onceward/(store|models)|^database/sql$`, dependency)
			}
		}
	}
}

// files reads every file with the extension, by its path.
func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".ci", "node_modules"}, entry.Name()) {
			return fs.SkipDir
		}
		if err == nil && filepath.Ext(path) == extension {
			var content []byte
			content, err = os.ReadFile(path)
			found[path] = string(content)
		}
		return err
	}))
	return found
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestEveryGoSampleInTheDocsIsCodeThatCompiles(t *testing.T) {
	var code strings.Builder
	for _, source := range files(t, ".go") {
		code.WriteString(squeeze(source))
	}
	samples := 0
	for path, page := range files(t, ".md") {
		for _, sample := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			samples++
			assert.True(t, strings.Contains(code.String(), squeeze(sample[1])), "%s has a sample that is in no Go file:\n%s", path, sample[1])
		}
	}
	assert.Positive(t, samples)
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for path, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, path); link[2] != "" {
				heading := `(?im)^#+ \W?` + strings.ReplaceAll(link[2], "-", `\W+`) + `\W?$`
				assert.True(t, regexp.MustCompile(heading).MatchString(pages[target]), "%s links to no heading: %s", path, link[0])
			}
		}
	}
}
