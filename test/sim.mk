# The real agent on a simulated node.
.PHONY: demo bench bench-kubelet test-kernels test-random-fentry test-arm64 guest-install

SBIN_PATH := PATH="$$PATH:/usr/sbin:/sbin"
KERNELS ?= 6.1 6.12
# Names of benchmarks, as in: make bench ROWS='Scan|Latency'
ROWS ?= .

demo:
	@echo 'Building the agent and the demo. The first build takes a few minutes.'
	@go run ./test/demo

guest-install:
	test/guest/install

bench: guest-install
	$(SBIN_PATH) $(GO_TEST) -tags bench -timeout 0 -run '^$$' -bench '$(ROWS)' -benchtime 1x ./test/bench $(BENCH_FLAGS)
	$(if $(shell echo ConfirmedChange | grep -E '$(ROWS)'),$(MAKE) bench-kubelet)

# The rows that need a real kubelet.
bench-kubelet: lab-install
	$(E2E) -timeout 30m -run 'TestConfirmedChange|TestPodsThatFixRestarts' -confirmed-change -fix-restarts

# Emulation is slow, so everything is built on the host.
define build_for_guest # MACHINE, GOARCH, 32-bit GOARCH
	GOARCH=$2 go build -buildvcs=false -o bin/guest/$1/ ./cmd/mountsight ./cmd/mountsight-keeper ./test/app
	GOARCH=$3 go build -buildvcs=false -o bin/guest/$1/app32 ./test/app
	GOARCH=$2 $(GO_TEST) -tags guest -c -o bin/guest/$1/ ./internal/source/tracer ./test/cases
endef

# In CI the guests yield to the lab, so on a busy machine one can take over ten minutes.
# CASES_6.1 and the like choose one kernel's cases, as -test.run does.
test-kernels: guest-install
	$(call build_for_guest,x86_64,amd64,386)
	set -e; $(foreach kernel,$(KERNELS),VMRUN_TIMEOUT=1200 test/guest/vmrun $(kernel) test/guest/run-tests '$(CASES_$(kernel))';)

# This machine may refuse fentry, which is what current kernels get. Emulation carries only a few pods at once.
RANDOM_FLAGS ?= -programs 100 -slow 20 -pods 6 -settle 30s
test-random-fentry: guest-install
	go build -buildvcs=false -o bin/guest/x86_64/ ./cmd/mountsight ./cmd/mountsight-keeper ./test/app ./test/random/actor
	$(GO_TEST) -tags guest -c -o bin/guest/x86_64/ ./test/random
	VMRUN_TIMEOUT=7200 test/guest/vmrun 6.12 test/guest/run-tests random $(RANDOM_FLAGS)

# ARM64_CASES chooses among test/cases. The guest has no xfsprogs, Python or Prometheus,
# and emulation cannot carry the tests of load.
ARM64_CASES ?= .
test-arm64:
	test/guest/install qemu-system-aarch64:qemu-system-arm
	$(call build_for_guest,aarch64,arm64,arm)
	GOARCH=arm64 go build -buildvcs=false -o bin/guest/aarch64/ ./test/reloader ./test/csidriver ./test/random/actor
	VMRUN_TIMEOUT=10800 test/guest/vmrun arm64 env PARALLEL=2 test/guest/run-tests '$(ARM64_CASES)' \
		'Quota|Project|Notification|Overflow|Flood|Load|StayInThe|Vanish|Stuck|Memory|Burst|Random|Large|TestCheck/Python'
