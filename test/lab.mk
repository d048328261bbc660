# Tests on a real kubelet. They need root; see docs/testing.md.
.PHONY: e2e e2e-programs e2e-nodes e2e-churn e2e-rotate e2e-quota lab-install

# E2E_SKIP names further tests to leave out.
# E2E_FLAGS go to go test, as in: make e2e E2E_FLAGS='-run TestAPIOutage'
E2E := PATH="$$PATH:/usr/sbin:/sbin" $(GO_TEST) -tags e2e -count 1 -v -parallel 6 ./test/e2e

lab-install:
	test/lab/minicluster install $(LAB_VERSION)
	test/lab/minicluster install 1.25.3

e2e: lab-install
	$(E2E) -timeout 40m -skip 'TestNodes|TestChurn|TestRestarts|TestRotate|TestProgramsOlder|TestProgramsKubeadm|TestProgramsVault|TestKubeletRefusesQuota$(E2E_SKIP:%=|%)' $(E2E_FLAGS)

# Vault is under the Business Source License, which allows this use. It is no part of any release.
VAULT := $(HOME)/.cache/mountsight/vault/bin/vault
$(VAULT):
	micromamba create -qy -p $(VAULT:/bin/vault=) -c conda-forge vault=2.0.1

# make e2e runs only the quick rows of this test. See docs/programs.md.
e2e-programs: lab-install deploy-tools $(VAULT)
	test/lab/minicluster install-programs
	$(E2E) -timeout 40m -run TestPrograms -programs.all -vault $(VAULT) $(E2E_FLAGS)

# These follow docs/rotating.md.
e2e-rotate: lab-install deploy-tools
	test/lab/minicluster install-programs
	$(E2E) -timeout 30m -run '^TestRotate' $(E2E_FLAGS)

# NODES chooses environments by name, as in: make e2e-nodes NODES='usual|gvisor'. See docs/testing.md.
NODES ?= .
NEW_RUNC := $(HOME)/.cache/mountsight/runtimes/bin
$(NEW_RUNC)/runc:
	micromamba create -qy -p $(dir $(NEW_RUNC)) -c conda-forge runc=1.4

e2e-nodes: lab-install guest-install deploy-tools $(NEW_RUNC)/runc
	LAB_NEW_RUNC=$(NEW_RUNC) $(E2E) -timeout 3h -run 'TestNodes/$(subst |,|TestNodes/,$(NODES))' $(E2E_FLAGS)
	$(if $(shell echo arm64 | grep -E '$(NODES)'),$(MAKE) test-arm64)

CHURN ?= 20m
e2e-churn: lab-install
	$(E2E) -timeout 0 -run TestChurn -churn $(CHURN) $(E2E_FLAGS)

.PHONY: e2e-restarts
RESTARTS ?= 50
e2e-restarts: lab-install deploy-tools
	$(E2E) -timeout 1h -run TestRestarts -restarts $(RESTARTS) $(E2E_FLAGS)

# The guest is too slow to compile in, so everything is built here first.
e2e-quota: lab-install guest-install
	go build -o bin/quota/ ./cmd/mountsight ./test/app
	$(GO_TEST) -c -tags e2e -o bin/quota/ ./test/e2e
	VMRUN_TIMEOUT=1800 VMRUN_MEM=3G test/guest/vmrun 6.1 env MOUNTSIGHT_TEST_BIN="$(CURDIR)/bin/quota" \
		LAB_TOOLS="$${LAB_TOOLS:-$$HOME/.cache/mountsight}" PATH="$$PATH:/usr/sbin:/sbin" \
		bin/quota/e2e.test -test.v -test.run TestKubeletRefusesQuota -quota-guest
