PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Three even on two cores, as many tests wait for Kafka.
JOBS ?= 3

# Modules are compiled when first used, which saves minutes of the install, so that work must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-models lowest lint install install-dev install-models format topics docs lock

demo: install ## The whole loop, embedded, on simulated traffic
	@$(BIN)/gate demo

test: lint ## ruff, mypy, import-linter and pytest
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile

test-models: install-models ## The tests that run a model, which need torch
	$(BIN)/pytest -m model

# Between them these use every dependency.
SMOKE := tests/test_smoke.py tests/messages tests/kafka/test_settings.py tests/server/pages/test_access.py

lowest: install-dev ## The smoke tests, on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest pytest pytest-asyncio pytest-timeout hypothesis
	OPENBLAS_NUM_THREADS=1 $(VENV)/lowest/bin/pytest --quiet $(SMOKE)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

topics: install ## Regenerate topics/ from the models
	$(BIN)/gate topics export topics

docs: install ## Regenerate the generated parts of docs/reference
	$(BIN)/python docs/generate.py

lock: install-dev ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev pyproject.toml --output-file requirements-dev.txt

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev
install-models: $(VENV)/.installed-models ## torch, transformers and TRL, for the tests marked model

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "metagate needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --constraint requirements-dev.txt --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	@touch $@

$(VENV)/.installed-models: requirements-models.txt $(VENV)/.installed-dev
	$(BIN)/uv pip install --quiet --python $(VENV) --constraint requirements-dev.txt --requirement requirements-models.txt \
		--editable '.[entailment,feedback]'
	@touch $@

.PHONY: test-gateway
test-gateway: $(VENV)/litellm/.installed ## The tests that drive the real LiteLLM proxy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m gateway tests/gateway

$(VENV)/litellm/.installed: tests/gateway/requirements.txt | $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/litellm
	$(BIN)/uv pip install --quiet --python $(VENV)/litellm --requirement $<
	@touch $@

CLAUDE_CODE := 2.1.358
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -

.PHONY: test-claude-code
test-claude-code: install-dev $(VENV)/claude-code/.installed-$(CLAUDE_CODE) ## The tests that drive the real Claude Code
	GATE_TEST_CLAUDE_CODE=$(VENV)/claude-code OPENBLAS_NUM_THREADS=1 \
		$(if $(shell $(LOOPBACK_ONLY) echo possible 2>/dev/null),$(LOOPBACK_ONLY)) \
		$(BIN)/pytest -m claude_code --numprocesses 2 tests/hook

$(VENV)/claude-code/.installed-$(CLAUDE_CODE): | $(BIN)/python
	npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-fund @anthropic-ai/claude-code@$(CLAUDE_CODE)
	@touch $@

LIBRDKAFKA := 2.14.1
RDKAFKA = $(abspath $(VENV))/librdkafka-$(LIBRDKAFKA)
KAFKA_ADDON := examples/typescript/node_modules/@confluentinc/kafka-javascript/build/Release/confluent-kafka-javascript.node

.PHONY: test-languages
test-languages: install-dev $(KAFKA_ADDON) ## Builds the Java and TypeScript examples, and runs them against Kafka; SLOW=1 runs every test
	mvn --batch-mode --quiet --file examples/java package
	npm --prefix examples/typescript run --silent build
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m 'languages$(if $(SLOW),, and not slow)' tests/languages

# Compiled here, with Node's own headers, because the client's install script would download a binary from GitHub.
$(KAFKA_ADDON): examples/typescript/package-lock.json $(RDKAFKA)/.installed
	npm --prefix examples/typescript ci --silent --ignore-scripts --no-audit --no-fund
	BUILD_LIBRDKAFKA=0 JOBS=2 CXXFLAGS='-O0 -w -I$(RDKAFKA)/include/librdkafka' LDFLAGS='-L$(RDKAFKA)/lib -Wl,-rpath,$(RDKAFKA)/lib' \
		npm --prefix examples/typescript/node_modules/@confluentinc/kafka-javascript run --silent install -- \
		--build-from-source --loglevel=error --nodedir="$$(node -p 'path.resolve(process.execPath, "../..")')" >/dev/null

$(RDKAFKA)/.installed: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(@D) --channel conda-forge librdkafka=$(LIBRDKAFKA)
	@touch $@

.PHONY: test-registry
test-registry: install-dev ## The schema registry's tests, against the real Apicurio Registry
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m apicurio tests/registry

OIDC_PROVIDER := 9.16.1

.PHONY: test-sso
test-sso: install-dev $(VENV)/oidc-provider/.installed-$(OIDC_PROVIDER) ## Single sign-on in Chromium, against a real OpenID provider
	GATE_TEST_OIDC_PROVIDER=$(VENV)/oidc-provider OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m sso tests/server/openid

$(VENV)/oidc-provider/.installed-$(OIDC_PROVIDER): | $(BIN)/python
	npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-fund --save-exact \
		oidc-provider@$(OIDC_PROVIDER) jose@6.3.1 koa@3.3.1
	@touch $@

KUBERNETES := 1.34.3
OPERATOR := github.com/prometheus-operator/prometheus-operator@v0.92.1

.PHONY: test-kubernetes
test-kubernetes: install-dev $(VENV)/kubernetes/.installed-$(KUBERNETES) ## The Helm chart, on a real API server
	GATE_TEST_KUBERNETES=$(VENV)/kubernetes OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest -m 'kubernetes and not slow' --numprocesses 2 --dist loadfile tests/helm $(ARGS)

$(VENV)/kubernetes/.installed-$(KUBERNETES): | $(BIN)/python
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		kubernetes-server=$(KUBERNETES) kubernetes-client=$(KUBERNETES) kubernetes-helm=4.2.0 etcd=3.4.16
	go mod download $(OPERATOR)
	mkdir $(@D)/crds
	for kind in podmonitors prometheusrules; do \
		cp "$$(go env GOMODCACHE)/$(OPERATOR)/example/prometheus-operator-crd/monitoring.coreos.com_$$kind.yaml" $(@D)/crds || exit; \
	done
	@touch $@

.PHONY: stack
stack: install ## Kafka, a worker, simulated traffic and the monitoring, without Docker; ARGS=--help lists the options
	@$(BIN)/python deploy/stack.py $(ARGS)

.PHONY: bench
bench: $(VENV)/bench/.installed ## Speed, against Quix Streams and Faust; ARGS=--help lists the parts
	OPENBLAS_NUM_THREADS=1 $(VENV)/bench/bin/python -m benchmarks.speed $(ARGS)

$(VENV)/bench/.installed: pyproject.toml benchmarks/requirements.txt | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/bench
	$(VENV)/bench/bin/pip install --quiet --no-compile --requirement benchmarks/requirements.txt --editable .
	@touch $@

.PHONY: chaos
chaos: install-dev ## The soak on three brokers, 50 kills of a server, then the slow fault tests; ARGS=--help lists the soak's options
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.faults.soak $(ARGS)
	$(if $(filter -h --help,$(ARGS)),,$(BIN)/python -m tests.server.kills)
	$(if $(filter -h --help,$(ARGS)),,$(BIN)/pytest -m slow --numprocesses 4 --dist worksteal tests/faults)
