CLOUD ?= aws
known_clouds := $(sort $(filter-out doc %_test,$(basename $(notdir $(wildcard providers/all/*.go)))))
CLOUDS ?= $(known_clouds)
BIN := $(CURDIR)/bin
VERSION := $(or $(VERSION),$(shell git describe --tags --always --dirty 2>/dev/null))
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(BIN)/golangci-lint-$(GOLANGCI_LINT_VERSION)
FUZZED = $(sort $(patsubst %/,./%,$(dir $(shell grep -rl --include='*_test.go' '^func Fuzz' ccm internal providers))))
LAB = $(BIN)/lab -cloud=$(CLOUD) -ccm=$(BIN)/ccm
MODULES := . examples/new-provider internal/release internal/tools

DIST := $(BIN)/dist
ARCHES ?= amd64 arm64
comma := ,
arches := $(subst $(comma), ,$(ARCHES))
clouds := $(subst $(comma), ,$(CLOUDS))
ifneq ($(filter-out $(known_clouds),$(clouds)),)
$(error CLOUDS has $(filter-out $(known_clouds),$(clouds)); the known ones are: $(known_clouds))
endif
BUILD := go build $(if $(clouds),-tags='clouds $(addprefix cloud_,$(clouds))')
STAMP := -X github.com/cloudkeel/cloudkeel/ccm/app.version=$(VERSION)
API := go -C internal/release run ./api -module=$(CURDIR) -listing=$(CURDIR)/docs/api.txt

# Each set of build flags compiles the SDKs again, so there are two: this one, and this one with -race.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath
RACE_TEST := CGO_ENABLED=1 go test -race -vet=off -ldflags=-w -count=1

ifdef KUBEBUILDER_ASSETS
CONTROL_PLANE :=
else
CONTROL_PLANE := $(BIN)/kube-apiserver $(BIN)/etcd
endif

.DEFAULT_GOAL := help
.PHONY: help build tools demo sim test test-faults test-interruptions soak fuzz test-moto test-mount test-openstack takeover bench bench-docs lint docs lab
.PHONY: dist image test-chart test-modules test-install api api-check tidy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/ccm [CLOUDS=aws,gce]
	@echo "Building bin/ccm (the first time, the cloud SDKs take several minutes)"
	@$(BUILD) -ldflags '$(STAMP)' -o $(BIN)/ccm ./ccm

dist: ## Build Linux binaries and their checksums into bin/dist [ARCHES=amd64,arm64] [CLOUDS=aws,gce]
	@rm -rf $(DIST)
	@for arch in $(arches); do \
		echo "Building bin/dist/ccm_linux_$$arch (the first time, each architecture compiles the SDKs again)"; \
		GOOS=linux GOARCH=$$arch $(BUILD) -ldflags '-s -w $(STAMP)' -o $(DIST)/ccm_linux_$$arch ./ccm || exit; \
	done
	@cd $(DIST) && sha256sum ccm_linux_* | tee SHA256SUMS

image: dist ## Pack those binaries and CA roots into the OCI archive bin/dist/ccm.oci.tar
	@go -C internal/release run ./image -o $(DIST)/ccm.oci.tar -version '$(VERSION)' $(DIST)/ccm_linux_*
	@cd $(DIST) && sha256sum ccm.oci.tar | tee -a SHA256SUMS

tools: $(CONTROL_PLANE) ## Build kube-apiserver and etcd into bin/, unless KUBEBUILDER_ASSETS is set

demo: tools build lab ## Run ccm on a real control plane and a simulated cloud [CLOUD=aws] [KEEP=1]
	@$(LAB) $(if $(filter-out 0,$(KEEP)),-keep) demo

sim: lab ## Run one simulator alone and print how to reach it [CLOUD=aws]
	@$(LAB) sim

test: tools ## Run the tests, with the race detector
	$(RACE_TEST) -timeout=40m ./...

test-faults: ## Inject a fault at every call of every provider, and run random histories [CLOUDS="aws gce"]
	@mkdir -p $(BIN); DRIVERTEST_FAULTS=all go test -v -count=1 -timeout=2h -run=Conformance/Faults $(addprefix ./providers/,$(clouds)) > $(BIN)/faults.log; \
	status=$$?; awk '$$2 == "tried" { sum[$$4] += $$3 } /--- FAIL/ { print } \
		/^(ok|FAIL) *\t/ { print $$0 "\t" sum["fault"] + 0 " fault points, " sum["histories"] + 0 " histories"; delete sum }' $(BIN)/faults.log; \
	echo "The details are in $(BIN)/faults.log"; exit $$status

test-interruptions: tools ## Run ccm under each cloud's rate limits, and stop it or the API server in mid-create [RUN=pattern]
	go test -v -count=1 -timeout=1h -parallel=4 -tags=faults -run='$(or $(RUN),TestFaults)' ./internal/e2e

soak: tools ## Churn Nodes and Services under faults, and watch memory and goroutines [CLOUD=aws] [TIME=10m]
	go test -v -count=1 -timeout=0 -tags=faults -run=TestSoak ./internal/e2e -soak.cloud=$(CLOUD) -soak.time=$(or $(TIME),10m)

# go test -fuzz would instrument the SDKs too, and so compile them once more.
fuzz: ## Fuzz each parser for a while [TIME=10s]
	@go test -c -o $(BIN)/fuzz/ $(foreach p,$(FUZZED) ./internal/nova,-gcflags=$(p)=-d=libfuzzer) $(FUZZED)
	@for package in $(FUZZED); do binary=$(BIN)/fuzz/$${package##*/}.test; \
		for target in $$(cd $$package && $$binary -test.list='^Fuzz'); do echo "== $$package $$target"; \
			(cd $$package && $$binary -test.run='^$$' -test.fuzz="^$$target$$" -test.fuzztime=$(or $(TIME),10s) -test.fuzzminimizetime=100x \
				-test.fuzzcachedir=$$binary.corpus) || failed="$$failed $$package:$$target"; \
		done; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

test-moto: ## Run the AWS provider against moto [MOTO=path/to/moto_server]
	MOTO='$(MOTO)' $(RACE_TEST) -tags=moto -run=Moto ./providers/aws

test-mount: ## Format, mount and grow loop devices; needs root, e2fsprogs and xfsprogs
	$(RACE_TEST) -tags=mount -run=Mount ./internal/csi

test-openstack: ## Run the conformance suite against a real OpenStack: CONFIG=cloud.conf [IMAGE=name] [FLAVOR=name] [RUN=pattern]
	CONFIG='$(abspath $(CONFIG))' IMAGE='$(IMAGE)' FLAVOR='$(FLAVOR)' go test -v -count=1 -timeout=3h -tags=openstack -run='$(or $(RUN),TestReal)' ./providers/openstack

test-chart: tools build ## Install the Helm chart for each cloud and run the demo as its account. Needs helm and promtool
	go test -count=1 -timeout=30m -tags=chart ./ccm/deploy

test-modules: ## Test the example provider and the release tools, which are modules of their own
	go -C examples/new-provider test -count=1 ./...
	go -C internal/release test -count=1 ./...

test-install: tools lab ## Check go install and go get of the last commit, and the binary of make dist [CLOUD=aws]
	@$(MAKE) --no-print-directory dist ARCHES=$$(go env GOARCH)
	@internal/release/test-install.sh $(CLOUD) $(DIST)/ccm_linux_$$(go env GOARCH)

api-check: ## Fail if the public API is incompatible with docs/api.txt
	@$(API)

api: ## List the public API in docs/api.txt anew [BREAKING=1]
	@$(API) -write $(if $(filter-out 0,$(BREAKING)),-breaking)

takeover: tools build lab ## Take over from upstream's manager and hand back: CLOUD=name PEER=binary [RECORD=1]
	@$(LAB) -peer='$(PEER)' $(if $(filter-out 0,$(RECORD)),-record) takeover

bench: tools build lab ## Measure ccm at scale: CLOUD=name [NODES=5000] [SERVICES=200] [PEER=binary] [WORKLOADS=init,running,services] [FLAGS=defaults,tuned]
	@go build -o $(BIN)/floor ./internal/cmd/floor
	@$(LAB) -peer='$(PEER)' -floor=$(BIN)/floor -out=$(BIN)/bench-$(CLOUD).json -note='$(NOTE)' $(if $(NODES),-nodes=$(NODES)) \
		$(if $(SERVICES),-services=$(SERVICES)) $(if $(WORKLOADS),-workloads=$(WORKLOADS)) $(if $(FLAGS),-flags=$(FLAGS)) bench

bench-docs: lab ## Put the figures of the last benchmarks into docs/performance.md
	@$(BIN)/lab publish $(wildcard $(BIN)/bench-*.json)

lint: $(GOLANGCI_LINT) ## Check formatting, go.mod, go vet and golangci-lint
	@unformatted=$$(gofmt -l ccm examples internal providers); test -z "$$unformatted" || { echo "Not formatted: $$unformatted"; exit 1; }
	for module in $(MODULES); do go -C $$module mod tidy -diff || exit; done
	go vet -tags=chart,faults,moto,mount,openstack ./...
	$(GOLANGCI_LINT) run
	for module in examples/new-provider internal/release; do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run) || exit; done

tidy: ## Run go mod tidy in every module
	for module in $(MODULES); do go -C $$module mod tidy || exit; done

docs: ## Regenerate the annotation tables in docs/
	UPDATE_DOCS=1 go test -count=1 -run=AnnotationReference ./...

lab:
	@echo "Building the simulators"
	@go build -o $(BIN)/lab ./internal/cmd/lab

$(BIN)/kube-apiserver: internal/tools/go.mod
	@echo "Building kube-apiserver from its Go module (once; about 7 minutes on two cores)"
	@go -C internal/tools build -o $@ k8s.io/kubernetes/cmd/kube-apiserver && touch $@

$(BIN)/etcd: internal/tools/go.mod
	@echo "Building etcd from its Go module (once)"
	@go -C internal/tools build -o $@ go.etcd.io/etcd/server/v3 && touch $@

$(GOLANGCI_LINT):
	@echo "Building golangci-lint (once)"
	@GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	@mv $(BIN)/golangci-lint $@
