# Images, release archives, the plain manifest and their checks. See docs/install.md.
.PHONY: image image-push dist manifest lint-deploy deploy-tools always

IMAGE ?= localhost/mountsight:dev
IMAGE_ARCHS ?= amd64 arm64
DIST ?= dist
DIST_PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64
CHART := deploy/helm/mountsight
DEPLOY_TOOLS := $(HOME)/.cache/mountsight/tools
HELM ?= $(or $(shell command -v helm),$(DEPLOY_TOOLS)/bin/helm)

# Go decides what is up to date. The agent builds for Linux only.
cross_build = GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) \
	go build -ldflags '$(LDFLAGS)' -o $(@D)/ ./cmd/$(@F)
$(DIST)/build/%/mountsight: always
	$(cross_build)
$(DIST)/build/%/kubectl-mountsight: always
	$(cross_build)
$(DIST)/build/%/mountsight-keeper: always
	$(cross_build)
PROGRAMS := mountsight mountsight-keeper kubectl-mountsight
.PRECIOUS: $(addprefix $(DIST)/build/%/,$(PROGRAMS))

image image-push: $(foreach arch,$(IMAGE_ARCHS),$(PROGRAMS:%=$(DIST)/build/linux_$(arch)/%))
	go run ./deploy/image -name '$(IMAGE)' -version '$(VERSION)' \
		$(if $(filter image-push,$@),-push,-archive $(DIST)/mountsight-image.tar) \
		$(foreach arch,$(IMAGE_ARCHS),$(PROGRAMS:%=$(arch)=$(DIST)/build/linux_$(arch)/%))

DIST_ARCHIVES := $(DIST_PLATFORMS:%=mountsight_$(VERSION)_%.tar.gz)
$(DIST)/mountsight_$(VERSION)_%.tar.gz: $(DIST)/build/%/kubectl-mountsight
	cp LICENSE deploy/kubectl_complete-mountsight $(<D)
	cd $(<D) && tar -czf $(abspath $@) *
$(filter $(DIST)/mountsight_$(VERSION)_linux_%,$(DIST_ARCHIVES:%=$(DIST)/%)): \
	$(DIST)/mountsight_$(VERSION)_%.tar.gz: $(DIST)/build/%/mountsight $(DIST)/build/%/mountsight-keeper

dist: $(DIST_ARCHIVES:%=$(DIST)/%)
	cd $(DIST) && sha256sum $(DIST_ARCHIVES) >checksums.txt

$(DEPLOY_TOOLS)/bin/helm:
	@command -v micromamba >/dev/null || { echo 'put helm on the PATH, or install micromamba to fetch it'; exit 1; }
	micromamba $(if $(wildcard $(DEPLOY_TOOLS)/conda-meta),install,create) -qy -p $(DEPLOY_TOOLS) -c conda-forge kubernetes-helm=4.2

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
