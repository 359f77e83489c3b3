package fleet

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/doctor"
	"github.com/onceward/onceward/internal/modelserver"
)

// doctor returns the findings by check.
func (s *site) doctor(code int, args ...string) map[string]doctor.Finding {
	s.t.Helper()
	findings := map[string]doctor.Finding{}
	for _, finding := range ask[struct{ Checks []doctor.Finding }](s, code, append(args, "doctor")...).Checks {
		findings[finding.Check] = finding
	}
	return findings
}

// refundByCommands does the main job with starter alone.
func (s *site) refundByCommands() {
	s.t.Helper()
	waiting := ask[onceward.Session](s, 3, "run", "refund 1042")
	s.run(0, "starter", "approve", waiting.Pending[0].ID, "--key", "lead")
	assert.Equal(s.t, onceward.Done, ask[onceward.Session](s, 0, "wait", waiting.ID).Status)
	assert.Len(s.t, s.shop.Refunds(), 1)
}

func TestDoctorsFixesMendANewDeployment(t *testing.T) {
	need(t, "temporal")
	s := newSite(t)
	s.startTemporal()
	s.env["TEMPORAL_NAMESPACE"] = "new"
	mend := func(f doctor.Finding, status doctor.Status) {
		require.Equal(t, status, f.Status, f)
		s.run(0, "sh", "-c", `PATH="$0:$PATH"; `+f.Fix, s.bin)
	}
	found := s.doctor(1)
	mend(found["namespace"], doctor.Failed)
	mend(found["approvers"], doctor.Failed)
	assert.Equal(t, doctor.Warning, found["key"].Status)
	until(t, "the namespace is known", func() bool { return s.command("temporal", "workflow", "count").Run() == nil })
	assert.Equal(t, "worker --agent agent.yaml", s.doctor(1)["workers"].Fix)

	s.worker()
	s.refundByCommands()
	mend(s.doctor(0)["search attributes"], doctor.Warning)
	until(t, "the attributes are known", func() bool { return s.doctor(0)["search attributes"].Status == doctor.OK })
	for _, finding := range s.doctor(0, "--key", "lead") {
		assert.Equal(t, doctor.OK, finding.Status, finding)
	}
}

func TestDoctorReportsEveryFaultAtOnce(t *testing.T) {
	s := newSite(t)
	s.env["ONCEWARD_STORE"], s.env["TEMPORAL_ADDRESS"] = "postgres://app:canary-password@"+freeAddress()+"/app", freeAddress()
	s.model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		modelserver.Fail(w, http.StatusUnauthorized, "invalid_api_key", "wrong key")
		return true
	})
	found := s.doctor(1)
	for check, fix := range map[string]string{"store": "ONCEWARD_STORE", "temporal": "start the server", "model": "api_key"} {
		assert.Equal(t, doctor.Failed, found[check].Status)
		assert.Contains(t, found[check].Fix, fix)
	}
	assert.NotContains(t, s.run(1, "starter", "doctor", "--skip-model"), "canary-password")
	assert.Len(t, s.model.Requests(), 1)
}

func TestDoctorPassesTheEmbeddedDefault(t *testing.T) {
	s := newSite(t)
	delete(s.env, "TEMPORAL_ADDRESS")
	s.edit("approvers: [lead]", "")
	for _, finding := range s.doctor(0) {
		assert.Equal(t, doctor.OK, finding.Status, finding)
	}
}

// certificate makes a self-signed one, and writes NAME.pem and NAME.key.
func (s *site) certificate(name string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(s.t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(s.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(s.t, err)
	pair, err := tls.LoadX509KeyPair(
		s.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		s.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	require.NoError(s.t, err)
	return pair
}

// guardTemporal puts a TLS proxy in front of Temporal, which may ask for the certificate
// "client" or for an API key.
func (s *site) guardTemporal(mutual bool, apiKey string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.env["TEMPORAL_ADDRESS"]})
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	proxy.Transport, proxy.ErrorLog = transport, slog.NewLogLogger(slog.DiscardHandler, 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if apiKey != "" && r.Header.Get("Authorization") != "Bearer "+apiKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, proxy.ErrorLog
	server.TLS = &tls.Config{Certificates: []tls.Certificate{s.certificate("temporal.test")}, ClientCAs: x509.NewCertPool()}
	if mutual {
		server.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		server.TLS.ClientCAs.AddCert(s.certificate("client").Leaf)
	}
	server.StartTLS()
	s.t.Cleanup(server.Close)
	s.env["TEMPORAL_ADDRESS"] = server.Listener.Addr().String()
}

func TestTLSAndAPIKeysComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	type setting struct{ name, value string }
	common := []setting{{"TEMPORAL_TLS", "true"}, {"TEMPORAL_TLS_SERVER_NAME", "temporal.test"}, {"TEMPORAL_TLS_SERVER_CA_CERT_PATH", "temporal.test.pem"}}
	for name, c := range map[string]struct {
		mutual bool
		apiKey string
		// credentials are set together.
		credentials []setting
	}{
		"TLS":                  {},
		"mutual TLS":           {true, "", []setting{{"TEMPORAL_TLS_CLIENT_CERT_PATH", "client.pem"}, {"TEMPORAL_TLS_CLIENT_KEY_PATH", "client.key"}}},
		"TLS, with an API key": {false, "canary-api-key", []setting{{"TEMPORAL_API_KEY", "canary-api-key"}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.guardTemporal(c.mutual, c.apiKey)
			// Until each is set the connection fails, and doctor names it.
			for _, step := range [][]setting{common[:1], common[1:2], common[2:], c.credentials} {
				if len(step) > 0 {
					found := s.doctor(1)["temporal"]
					assert.Contains(t, found.Fix, step[0].name, found.Detail)
				}
				for _, variable := range step {
					s.env[variable.name] = variable.value
				}
			}
			s.run(0, "starter", "keys", "new", "lead")
			s.worker()
			s.refundByCommands()
			assert.Contains(t, s.doctor(0)["temporal"].Detail, "("+name+")")
		})
	}
}
