// Package web serves the agent's two ports: metrics and probes for anyone on the
// network, and the API for the node itself.
package web

import (
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/version"
)

// maxInFlight bounds the scrapes that are under way.
const maxInFlight = 16

const writeTimeout = 30 * time.Second

// Agent is what the handlers ask.
type Agent interface {
	// Snapshot returns nil if the agent cannot answer.
	Snapshot(report.Request) *report.Snapshot
	// NotReady says why the agent is not ready, or is "".
	NotReady() string
}

// Config holds the --web.* and --api.* flags.
type Config struct {
	Address, MetricsPath, ConfigFile string
	APIAddress                       string
	Node                             string
}

// Servers are two bound ports.
type Servers struct {
	config   Config
	log      *slog.Logger
	web, api net.Listener
	servers  []*http.Server
}

// Listen binds both ports, so that a busy one is known before anything else starts.
func Listen(config Config, log *slog.Logger) (*Servers, error) {
	if err := toolkit.Validate(config.ConfigFile); err != nil {
		return nil, fmt.Errorf("cannot use --web.config.file: %w", err)
	}
	path := config.MetricsPath
	if !validPath.MatchString(path) || path == "/healthz" || path == "/readyz" {
		return nil, fmt.Errorf("--web.telemetry-path=%q must be a path of its own, such as /metrics", path)
	}
	s := &Servers{config: config, log: log}
	var err error
	s.web, err = listen("--web.listen-address", config.Address)
	if err != nil {
		return nil, err
	}
	s.api, err = listen("--api.listen-address", config.APIAddress)
	if err != nil {
		s.web.Close()
		return nil, err
	}
	return s, nil
}

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s, as the address is already in use: stop its holder or set %s",
			address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w: set %s to a HOST:PORT of this node", err, flag)
	}
	return listener, nil
}

// Serve starts both servers, and calls failed if one stops by itself.
func (s *Servers) Serve(agent Agent, metrics prometheus.Gatherer, failed func(error)) {
	start := func(name string, listener net.Listener, handler http.Handler, configFile string) {
		server := &http.Server{
			Handler:           handler,
			ReadHeaderTimeout: 10 * time.Second,
			WriteTimeout:      writeTimeout,
			IdleTimeout:       5 * time.Minute,
		}
		s.servers = append(s.servers, server)
		s.log.Info("listening", "server", name, "address", listener.Addr().String())
		go func() {
			quiet := slog.New(slog.DiscardHandler) // it would announce the port a second time
			err := toolkit.Serve(listener, server, &toolkit.FlagConfig{WebConfigFile: &configFile}, quiet)
			if !errors.Is(err, http.ErrServerClosed) {
				failed(fmt.Errorf("the %s server stopped: %w", name, err))
			}
		}()
	}
	start("web", s.web, s.webRoutes(agent, metrics), s.config.ConfigFile)
	start("api", s.api, s.apiRoutes(agent), "")
}

// Close does not wait for clients.
func (s *Servers) Close() {
	for _, server := range s.servers {
		server.Close()
	}
	s.web.Close()
	s.api.Close()
}

func (s *Servers) webRoutes(agent Agent, metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.landing)
	mux.Handle("GET "+s.config.MetricsPath, promhttp.HandlerFor(metrics, promhttp.HandlerOpts{
		EnableOpenMetrics: true, MaxRequestsInFlight: maxInFlight,
		DisableCompression: true, // a compressor takes 0.8 MiB, and the page is small
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if agent.Snapshot(report.Request{}) == nil {
			http.Error(w, notAnswering, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := agent.NotReady(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

const notAnswering = "the agent is not answering"

var validPath = regexp.MustCompile(`^(/[\w.-]+)+$`)

// landing uses no template: with that package linked, the linker keeps every unused method.
func (s *Servers) landing(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, `<!DOCTYPE html><title>mountsight</title><h1>mountsight %s</h1>
<p>Did this ConfigMap or Secret change reach every running process?
<p><a href="%s">Metrics</a>
`, html.EscapeString(version.String()), html.EscapeString(s.config.MetricsPath))
}
