package embedded

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	uioptions "github.com/temporalio/ui-server/v2/server/server_options"
	"go.temporal.io/sdk/client"
)

// serveUI serves the web UI through a proxy, for two reasons. The UI server is
// started only when somebody first asks for it, which most commands never see.
// And it has no login, so it must refuse a web page that has pointed its own host
// name at loopback.
func serveUI(server string, port int) (link string, stop func(), err error) {
	listener, err := listen(port)
	if err != nil {
		return "", nil, err
	}
	ui := &lazyUI{server: server}
	front := &http.Server{Handler: ui, ReadHeaderTimeout: 10 * time.Second}
	go front.Serve(listener) //nolint:errcheck // It ends with Close.
	return "http://" + listener.Addr().String(), func() {
		_ = front.Close()
		ui.once.Do(func() {})
		if ui.backend != nil {
			ui.backend.Stop()
		}
	}, nil
}

type lazyUI struct {
	server  string
	once    sync.Once
	backend *uiserver.Server
	proxy   http.Handler
}

func (ui *lazyUI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if host := (&url.URL{Host: r.Host}).Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		http.Error(w, "The Temporal UI answers only to localhost.", http.StatusMisdirectedRequest)
		return
	}
	if ui.once.Do(ui.start); ui.proxy == nil {
		http.Error(w, "The Temporal UI could not start.", http.StatusServiceUnavailable)
		return
	}
	ui.proxy.ServeHTTP(w, r)
}

func (ui *lazyUI) start() {
	ports, err := freePorts(0)
	if err != nil {
		return
	}
	ui.backend = uiserver.NewServer(uioptions.WithConfigProvider(&uiconfig.Config{
		TemporalGRPCAddress: ui.server, Host: loopback, Port: ports[0], EnableUI: true, DefaultNamespace: client.DefaultNamespace,
		DisableNewsFetch: true, HideLogs: true, BatchActionsDisabled: true, CORS: uiconfig.CORS{CookieInsecure: true},
	}))
	go ui.backend.Start() //nolint:errcheck // It ends with Stop.
	for range 500 {
		if conn, err := net.Dial("tcp", address(ports[0])); err == nil {
			_ = conn.Close()
			ui.proxy = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address(ports[0])})
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
