VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/mountsight/mountsight/internal/version.stamped=$(VERSION)
TAGS := e2e,guest,bench
# The race detector needs a C compiler.
RACE := $(shell command -v "$$(go env CC)" >/dev/null && echo -race)
# Every other target builds alike, so that they share one build cache.
# Without gRPC's debug pages the linker drops unused methods, which saves the agent 5 MiB.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=grpcnotrace
export CGO_ENABLED := 0
# make lint vets everything once.
GO_TEST := go test -vet=off

.PHONY: build test lint generate check-generated

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# The other packages have one goroutine, or only drive the binaries. The race detector would slow them tenfold.
CONCURRENT := /(internal/(agent|cli|kubectl|output|source)|pkg)(/|$$)
test:
	$(if $(RACE),CGO_ENABLED=1) $(GO_TEST) $(RACE) $(TEST_FLAGS) $$(go list ./... | grep -E '$(CONCURRENT)')
	$(GO_TEST) -timeout 15m $(TEST_FLAGS) $$(go list ./... | grep -Ev '$(CONCURRENT)')

# A cache shared with another checkout would report that one's paths, which miss the exclusions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	go vet -tags $(TAGS) ./...
	golangci-lint run
	cd test/otlp && golangci-lint run
	@# These three would analyse all of client-go again, for two short files.
	cd test/programs && golangci-lint run --disable govet,staticcheck,unused

# The docs' generator links the agent, so the tracer's bindings come first.
generate:
	go generate ./internal/... ./...

check-generated: generate
	@test -z "$$(git status --porcelain)" || { git status --short; echo 'generated files are stale: run make generate and commit'; exit 1; }

include $(wildcard deploy/*.mk test/*.mk)
