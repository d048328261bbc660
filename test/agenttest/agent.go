package agenttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
)

// Config says how to run the mountsight binary.
type Config struct {
	// Args are flags for the subcommand.
	Args []string
	// Env is added to the test's environment, from which the settings for the
	// Kubernetes API and for traces are removed.
	Env []string
	// Prefix is a command, such as setpriv, that runs the binary. It must
	// replace itself with the binary or pass signals on.
	Prefix []string
	// Start replaces cmd.Start, to start the binary in other namespaces.
	Start func(cmd *exec.Cmd) error
	// Dial reaches an agent in another network namespace.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// With returns a copy with more flags. The last value of a flag wins.
func (c Config) With(args ...string) Config {
	c.Args = slices.Concat(c.Args, args)
	return c
}

func (c Config) command(t T, subcommand ...string) *exec.Cmd {
	t.Helper()
	argv := slices.Concat(c.Prefix, []string{Binary(t)}, subcommand, c.Args)
	cmd := exec.Command(argv[0], argv[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "KUBE") || strings.HasPrefix(setting, "OTEL_") ||
			strings.HasPrefix(setting, "NODE_NAME=")
	})
	cmd.Env = slices.Concat(inherited, c.Env)
	return cmd
}

func (c Config) start(cmd *exec.Cmd) error {
	if c.Start != nil {
		return c.Start(cmd)
	}
	return cmd.Start()
}

// Agent is a running `mountsight run`. Its Output is its log.
type Agent struct {
	*Process
	// WebAddress and APIAddress are HOST:PORT.
	WebAddress, APIAddress string
	// Patience bounds the waits for findings, hops and metrics.
	Patience time.Duration

	client *http.Client
	ended  bool
}

// Start runs the agent on free loopback ports and waits until it is ready. When
// the test ends, the agent must still be running and must stop cleanly.
func Start(t T, c Config) *Agent {
	t.Helper()
	a := Launch(t, c)
	a.WaitReady(t)
	return a
}

var loggedAddress = regexp.MustCompile(`address=(\S+)`)

// Launch is Start without the wait for readiness.
func Launch(t T, c Config) *Agent {
	t.Helper()
	process, err := spawn(c.command(t, "run", "--web.listen-address=127.0.0.1:0", "--api.listen-address=127.0.0.1:0"),
		c.start)
	Must(t, err)
	t.Cleanup(process.Kill)
	a := &Agent{
		Process:  process,
		Patience: Patience,
		client:   &http.Client{Timeout: Patience, Transport: &http.Transport{DialContext: c.Dial}},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the agent's log ends:\n%s", a.Tail())
		}
		if !a.ended {
			a.Stop(t)
		}
	})
	a.WebAddress = loggedAddress.FindStringSubmatch(a.WaitLine(t, "msg=listening", "server=web", "address="))[1]
	a.APIAddress = loggedAddress.FindStringSubmatch(a.WaitLine(t, "msg=listening", "server=api", "address="))[1]
	return a
}

// WaitReady waits until /readyz answers 200.
func (a *Agent) WaitReady(t T) {
	t.Helper()
	a.wait(t, func() error {
		_, err := a.Get(a.WebAddress, "/readyz")
		return err
	})
}

// Stop sends SIGTERM and requires exit status 0.
func (a *Agent) Stop(t T) {
	t.Helper()
	a.ended = true
	a.client.CloseIdleConnections()
	if a.Exited() {
		t.Errorf("the agent ended by itself with %v:\n%s", a.cmd.ProcessState, a.Tail())
		return
	}
	a.Signal(t, syscall.SIGTERM)
	if code := a.WaitExit(t); code != 0 {
		t.Errorf("after SIGTERM the agent ended with %v:\n%s", a.cmd.ProcessState, a.Tail())
	}
}

// Kill is kill -9.
func (a *Agent) Kill() {
	a.ended = true
	a.Process.Kill()
}

// Get returns the body of a 200 answer from one of the agent's addresses.
func (a *Agent) Get(address, path string) ([]byte, error) {
	response, err := a.client.Get("http://" + address + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

func (a *Agent) wait(t T, check func() error) {
	t.Helper()
	Within(t, a.Patience, func() error {
		t.Helper()
		if a.Exited() {
			t.Fatalf("the agent ended with %v:\n%s", a.cmd.ProcessState, a.Tail())
		}
		return check()
	})
}

// Result is the outcome of a subcommand that ends by itself.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a subcommand, such as "scan" or "doctor", to its end.
func Run(t T, c Config, subcommand ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := c.command(t, subcommand...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	Must(t, c.start(cmd))
	limit := time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	if !limit.Stop() {
		t.Fatalf("%s still ran after %v:\n%s", cmd, Patience, &stderr)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Scan runs `mountsight scan -o json`, and checks that its exit status agrees
// with its findings.
func Scan(t T, c Config) Findings {
	t.Helper()
	result := Run(t, c, "scan", "-o", "json")
	var list api.FindingList
	if err := json.Unmarshal([]byte(result.Stdout), &list); err != nil {
		t.Fatalf("scan exited %d without a list of findings: %v\n%s%s", result.Code, err, result.Stdout, result.Stderr)
	}
	found := Findings(list.Items)
	if want := min(len(found.AboveInfo()), 1); result.Code != want {
		t.Fatalf("scan exited %d, want %d for:\n%v\n%s", result.Code, want, found, result.Stderr)
	}
	return found
}
