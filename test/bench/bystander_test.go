//go:build linux && bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// costs are each round's nanoseconds, by system call.
type costs map[string][]float64

func (rounds costs) least(call string) float64 { return slices.Min(rounds[call]) }

// measure adds a round of the bystander, run in a container of the pod.
func (rounds costs) measure(b *testing.B, pod *sim.Pod, flags ...string) {
	b.Helper()
	c := pod.Start(b, sim.ContainerSpec{
		Command: append([]string{"/bystander"}, flags...),
		Mounts:  []sim.Mount{{HostPath: agenttest.Build(b, "test/bench/bystander"), Path: "/bystander"}},
	})
	defer c.Stop(b)
	var measured map[string]float64
	if code := c.WaitExit(b); code != 0 || json.Unmarshal([]byte(c.Output()), &measured) != nil {
		b.Fatalf("the bystander exited %d: %s", code, c.Output())
	}
	for call, cost := range measured {
		rounds[call] = append(rounds[call], cost)
	}
}

// startBpftrace traces rename, symlink and open under the node's root, with
// their results, and every fork and exit. It returns once it has reported one.
func startBpftrace(b *testing.B, node *sim.Node) *agenttest.Process {
	b.Helper()
	if _, err := os.Stat("/sys/kernel/tracing/events"); err != nil {
		agenttest.Must(b, unix.Mount("tracefs", "/sys/kernel/tracing", "tracefs", 0, ""))
	}
	var script strings.Builder
	for call, path := range map[string]string{"renameat": "newname", "renameat2": "newname", "symlinkat": "newname", "openat": "filename"} {
		fmt.Fprintf(&script, `
			tracepoint:syscalls:sys_enter_%[1]s /strncmp(str(args->%[2]s), %[3]q, %[4]d) == 0/ { @path[tid] = args->%[2]s; }
			tracepoint:syscalls:sys_exit_%[1]s /@path[tid]/ { printf("%[1]s %%s %%d\n", str(@path[tid]), args->ret); delete(@path[tid]); }`,
			call, path, node.Root, len(node.Root))
	}
	script.WriteString(`
		tracepoint:sched:sched_process_fork { printf("fork %d %d\n", args->parent_pid, args->child_pid); }
		tracepoint:sched:sched_process_exit { printf("exit %d\n", args->pid); }`)
	tracer := agenttest.StartProcess(b,
		exec.Command(agenttest.NeedProgram(b, "bpftrace"), "-B", "line", "-e", script.String()))
	agenttest.Eventually(b, func() error {
		probe := filepath.Join(node.Root, "probe")
		agenttest.Must(b, sim.Writer{Dir: probe}.Write(sim.Files{"k": sim.RandomHex(8)}))
		for _, call := range []string{"renameat ", "symlinkat ", "openat "} {
			if len(tracer.Lines(call+node.Root)) == 0 {
				return errors.New("bpftrace has not reported " + call + ":\n" + tracer.Tail())
			}
		}
		return nil
	})
	return tracer
}

func BenchmarkTracepoint(b *testing.B) {
	const rounds = 7
	node := sim.NewNode(b, sim.Options{})
	agenttest.Must(b, os.Mkdir(filepath.Join(node.Root, "probe"), 0o755))
	pod := node.AddPod(b, "bystander")
	bare, peer, ours := costs{}, costs{}, costs{}
	var peerMiB float64
	for range rounds {
		bare.measure(b, pod)

		tracer := startBpftrace(b, node)
		peer.measure(b, pod)
		peerMiB, _ = residentMiB(b, tracer.PID())
		tracer.Kill()

		agent := agenttest.Start(b, node.Config("--tracer=tracepoint"))
		ours.measure(b, pod)
		agent.Stop(b)
	}
	for _, row := range []struct {
		call  string
		limit float64
	}{{"getpid", 1.15}, {"open and close", 1}, {"open and close of a file that it wrote", 1}, {"fork", 1}} {
		ratio := ours.least(row.call) / peer.least(row.call)
		report(
			"Unrelated "+row.call+", tracepoint",
			fmt.Sprintf("%.2f × (%.0f ns; bpftrace %.0f; untraced %.0f)", ratio, ours.least(row.call),
				peer.least(row.call), bare.least(row.call)),
			fmt.Sprintf("at most %.2f × bpftrace", row.limit),
			ratio <= row.limit,
		)
	}
	fmt.Fprintf(table, "RSS of bpftrace\t%.0f MiB\t\t\n", peerMiB)
}

const inGuestEnv = "MOUNTSIGHT_BENCH_IN_GUEST"

// BenchmarkFentry runs itself again in a guest whose clock counts instructions.
func BenchmarkFentry(b *testing.B) {
	var result struct{ Bare, Traced costs }
	if os.Getenv(inGuestEnv) != "" {
		node := sim.NewNode(b, sim.Options{})
		pod := node.AddPod(b, "bystander")
		flags := []string{"--calls=500", "--batches=20"}
		// The kernel's own paths differ by a few instructions from one round to the next.
		result.Bare, result.Traced = costs{}, costs{}
		for range 7 {
			result.Bare.measure(b, pod, flags...)
		}
		agenttest.Start(b, node.Config("--tracer=fentry"))
		for range 7 {
			result.Traced.measure(b, pod, flags...)
		}
		fmt.Print("\n", inGuestEnv)
		agenttest.Must(b, json.NewEncoder(os.Stdout).Encode(result))
		return
	}

	agenttest.Binary(b)
	agenttest.App(b)
	binaries := filepath.Dir(agenttest.Build(b, "test/bench/bystander"))
	self, err := os.Executable()
	agenttest.Must(b, err)
	guest := exec.Command("../guest/vmrun", "6.12", "env", inGuestEnv+"=1", agenttest.PrebuiltEnv+"="+binaries,
		self, "-test.bench=^BenchmarkFentry$", "-test.benchtime=1x")
	// The sandbox's TMPDIR would hide the cache of kernels.
	guest.Env = append(os.Environ(), "VMRUN_ICOUNT=1", "TMPDIR=")
	out, err := guest.CombinedOutput()
	_, answer, found := strings.Cut(string(out), inGuestEnv)
	if err != nil || !found {
		b.Fatalf("the guest: %v:\n%s", err, out)
	}
	agenttest.Must(b, json.NewDecoder(strings.NewReader(answer)).Decode(&result))

	for _, call := range []string{"getpid", "read", "write"} {
		traced, most := math.Round(result.Traced.least(call)), math.Round(slices.Max(result.Bare[call]))
		report("Unrelated "+call+", fentry",
			fmt.Sprintf("%.0f instructions (untraced %.0f to %.0f)", traced, result.Bare.least(call), most),
			"nothing added", traced <= most)
	}
	added := func(call string) (text string, percent float64) {
		traced, bare := result.Traced.least(call), result.Bare.least(call)
		percent = 100 * (traced/bare - 1)
		return fmt.Sprintf("%.1f%% more (%.0f instructions; untraced %.0f)", percent, traced, bare), percent
	}
	text, percent := added("open and close")
	report("Unrelated open and close, fentry", text, "at most 5% more", percent <= 5)
	for _, call := range []string{"open and close of a file that it wrote", "stat", "fork"} {
		text, _ := added(call)
		fmt.Fprintf(table, "Unrelated %s, fentry\t%s\t\t\n", call, text)
	}
}
