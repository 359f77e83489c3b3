package fleet

import (
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/doctor"
	"github.com/onceward/onceward/internal/pgtest"
)

type service struct {
	Image       string
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Restart     string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

// services is docker-compose.yml as Compose itself reads it.
func services(t *testing.T) map[string]service {
	cmd := exec.Command(need(t, "docker-compose"), "config", "--format", "json")
	cmd.Dir = root
	out, err := cmd.Output()
	require.NoError(t, err)
	var file struct{ Services map[string]service }
	require.NoError(t, json.Unmarshal(out, &file))
	return file.Services
}

// startTemporal gives the site a server of its own, with no search attributes.
func (s *site) startTemporal() {
	s.env["TEMPORAL_ADDRESS"] = freeAddress()
	host, port, _ := net.SplitHostPort(s.env["TEMPORAL_ADDRESS"])
	s.start("temporal", "server", "start-dev", "--headless", "--ip", host, "--port", port)
	until(s.t, "Temporal answers", func() bool { return s.command("temporal", "workflow", "count").Run() == nil })
}

func TestComposeIsPinnedCheckedAndOnLoopback(t *testing.T) {
	t.Parallel()
	all := services(t)
	require.NotEmpty(t, all)
	for name, service := range all {
		assert.Regexp(t, `^$|:\d+\.\d+`, service.Image, name)
		assert.Equal(t, service.Restart == "unless-stopped", len(service.Healthcheck.Test) > 0, "whether %s has a health check", name)
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
}

// The worker gets the compose file's own command and environment, with only addresses
// changed. Temporal is the CLI's development server, so it is not on PostgreSQL.
func TestTheComposeTopologyAsProcesses(t *testing.T) {
	need(t, "temporal")
	need(t, "psql")
	all, postgres := services(t), pgtest.New(t)
	s := newSite(t)
	deploy, err := filepath.Abs(root + "/deploy")
	require.NoError(t, err)

	// The test server's superuser has the name that the script gives the store's role.
	admin := strings.Replace(postgres.URL, "onceward@", "postgres@", 1)
	s.run(0, "psql", postgres.URL, "--command", "CREATE ROLE postgres LOGIN SUPERUSER")
	s.run(0, "psql", admin, "--command", "ALTER ROLE onceward RENAME TO bootstrap")
	for name, value := range all["postgres"].Environment {
		s.env[name] = value
	}
	s.run(0, "psql", admin, "--set", "ON_ERROR_STOP=1", "--file", deploy+"/databases.sql")
	database, err := url.Parse(postgres.URL)
	require.NoError(t, err)
	assert.Contains(t, s.run(2, "psql", "postgres://temporal@"+database.Host+"/onceward"), "permission denied")

	s.startTemporal()
	for range 2 {
		s.run(0, "sh", deploy+"/temporal-namespace.sh")
	}
	gateway, ops := freeAddress(), freeAddress()
	local := strings.NewReplacer("postgres:5432", database.Host, "temporal:7233", s.env["TEMPORAL_ADDRESS"],
		"0.0.0.0:8080", gateway, "0.0.0.0:9090", ops, "127.0.0.1:9090", ops, "/agent.yaml", "agent.yaml").Replace
	worker := all["worker"]
	for name, value := range worker.Environment {
		s.env[name] = local(value)
	}
	process := s.start(worker.Command[0], strings.Fields(local(strings.Join(worker.Command[1:], " ")))...)
	until(t, "the worker is ready", func() bool { return strings.Contains(process.log(), "ready: ") })
	status, _ := get(t, local(worker.Healthcheck.Test[len(worker.Healthcheck.Test)-1]))
	assert.Equal(t, http.StatusOK, status)

	// The host shares the store with the worker, and not its home.
	s.env["ONCEWARD_HOME"] = filepath.Join(s.dir, "host")
	s.run(0, "starter", "keys", "new", "lead")
	s.refundByCommands()
	for _, finding := range s.doctor(0, "--key", "lead") {
		assert.Equal(t, doctor.OK, finding.Status, finding)
	}
}
