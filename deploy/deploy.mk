# Images, releases, the plain manifest and their checks. See docs/install.md and docs/releasing.md.
.PHONY: image image-push dist release release-tools lint-release e2e-release manifest lint-deploy deploy-tools always

IMAGE ?= localhost/mountsight:dev
IMAGE_ARCHS ?= amd64 arm64
DIST ?= dist
CHART := deploy/helm/mountsight
DEPLOY_TOOLS := $(HOME)/.cache/mountsight/tools
# A tool comes from the PATH, or else from conda-forge.
tools = $(foreach name,$1,$(or $(shell command -v $(name)),$(DEPLOY_TOOLS)/bin/$(name)))
TOOLS_PATH := PATH="$$PATH:$(DEPLOY_TOOLS)/bin"
HELM ?= $(call tools,helm)

# These need only Go, which decides what is up to date.
PROGRAMS := mountsight mountsight-keeper kubectl-mountsight
$(DIST)/build/linux_%: always
	GOOS=linux GOARCH=$* go build -ldflags '$(LDFLAGS)' -o $@/ $(PROGRAMS:%=./cmd/%)

image image-push: $(IMAGE_ARCHS:%=$(DIST)/build/linux_%)
	go run ./deploy/image -name '$(IMAGE)' -version '$(VERSION)' \
		$(if $(filter image-push,$@),-push,-archive $(DIST)/mountsight-image.tar) \
		$(foreach arch,$(IMAGE_ARCHS),$(PROGRAMS:%=$(arch)=$(DIST)/build/linux_$(arch)/%))

GORELEASER = $(TOOLS_PATH) VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' DOWNLOAD_URL='$(DOWNLOAD_URL)' goreleaser
DOWNLOAD_URL ?= https://github.com/mountsight/mountsight/releases/download/$(VERSION)

dist: $(call tools,goreleaser)
	$(GORELEASER) release --clean --snapshot --skip=sbom,sign
	mkdir -p $(DIST) && cp dist/release/*.tar.gz dist/release/checksums.txt $(DIST)

release-tools: $(call tools,goreleaser syft cosign helm)

release: release-tools
	$(if $(REGISTRY),,$(error set REGISTRY to where the image and the chart go, as HOST/PATH))
	$(if $(COSIGN_KEY),,$(error set COSIGN_KEY to the signing key. See docs/releasing.md))
	@git tag --points-at HEAD | grep -Fx '$(VERSION)' | grep -Eq '^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$' || \
		{ echo 'a release needs a clean checkout of a tag like v1.2.3, and this is $(VERSION)'; exit 1; }
	GORELEASER_CURRENT_TAG='$(VERSION)' $(GORELEASER) release --clean
	$(TOOLS_PATH) VERSION='$(VERSION)' deploy/publish

lint-release: $(call tools,goreleaser actionlint shellcheck)
	$(GORELEASER) check
	$(TOOLS_PATH) actionlint
	$(TOOLS_PATH) shellcheck deploy/publish

# Only unpacked, since the package would start a registry that is open to the network.
REGISTRY_SERVER := $(HOME)/.cache/mountsight/registry/usr/bin/docker-registry
$(REGISTRY_SERVER):
	mkdir -p $(@D) && cd $(@D)/../.. && apt-get -qq update && apt-get -qq download docker-registry && \
		dpkg-deb -x docker-registry_*.deb . && rm docker-registry_*.deb

# The release is made inside the lab, which has no network, so the modules are fetched first.
e2e-release: lab-install release-tools $(call tools,kubectl-krew) $(REGISTRY_SERVER)
	go mod download
	export $(TOOLS_PATH); $(E2E) -timeout 2h -run TestPublished -registry-server $(REGISTRY_SERVER) $(E2E_FLAGS)

PACKAGE_helm := kubernetes-helm=4.2
PACKAGE_goreleaser := goreleaser=2.11
PACKAGE_syft := syft=1.44
PACKAGE_cosign := cosign=3.0
$(DEPLOY_TOOLS)/bin/%:
	@command -v micromamba >/dev/null || { echo 'put $* on the PATH, or install micromamba to fetch it'; exit 1; }
	micromamba $$(test -d $(DEPLOY_TOOLS)/conda-meta && echo install || echo create) -qy -p $(DEPLOY_TOOLS) \
		-c conda-forge $(or $(PACKAGE_$*),$*)

deploy-tools: $(HELM)
	@command -v promtool >/dev/null && command -v prometheus-alertmanager >/dev/null || { apt-get -qq update && \
		DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends prometheus prometheus-alertmanager; }
e2e: deploy-tools

generate: manifest
# For 1.29 the chart writes AppArmor's annotation, which later releases take too.
manifest: $(HELM)
	agent=$$($(HELM) template mountsight $(CHART) -n mountsight --kube-version 1.29.0 --set image.repository=localhost/mountsight) && \
	printf '%s\n' '# Code generated from $(CHART) by make generate. DO NOT EDIT.' \
		'# The image is the default name of "make image". See docs/install.md.' \
		"$$(cat deploy/namespace.yaml)" "$$agent" >deploy/mountsight.yaml

lint-deploy: deploy-tools
	$(HELM) lint --strict $(CHART) --set image.repository=localhost/mountsight
	$(HELM) lint --strict $(CHART) --values deploy/testdata/everything.yaml
	set -e; for values in deploy/platforms/*.yaml; do \
		$(HELM) lint --quiet --strict $(CHART) --values $$values --set image.repository=localhost/mountsight; done
	promtool check rules --lint-fatal deploy/alerts.yaml
	promtool test rules deploy/rules/*_test.yaml
