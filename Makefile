# Every target sets up what it needs: a Python 3.11+ is all that must be there.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
unexport PYTHONDONTWRITEBYTECODE  # The tests start hundreds of processes.

.PHONY: browser playwright docs demo refunds up down test test-api test-console test-containers test-deploy test-frameworks test-long test-llm test-parsers test-protocols test-sign-in test-stores chaos bench bench-retrieval lint format proto history pins clean

demo: export DEMO_REPO := $(value REPO)
demo: $(READY)  ## Review a Python repository for release: make demo [REPO=path] [SUMMARY=yes]
	@$(BIN)/python examples/demo/demo.py "$$DEMO_REPO"

refunds: $(READY)  ## Two approvers, a kill -9 in the middle of a refund, and one payment
	@$(BIN)/python examples/refunds/story.py

up: $(READY)  ## Start a project in containers, with Docker or Podman: make up [PROJECT=path] [OBSERVE=yes] [SANDBOX=yes]
	@$(BIN)/python -m deploy.up

down: $(READY)  ## Stop it. The data stays
	@deploy/compose down

test: playwright  ## Everything that CI runs
	@$(MAKE) --no-print-directory --jobs=2 --assume-old=playwright lint browser  # Chromium is fetched while mypy runs.
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder -m "not long"
	$(BIN)/pytest -q tests/console/browser -m smoke  # Apart, since Playwright and asyncio tests cannot share a process.

test-long: $(READY)  ## The slower tests, which `make test` leaves out
	$(BIN)/pytest -q -n 2 --dist loadfile -m long

test-llm: $(READY)  ## All three wire formats against llama.cpp's server, with a small real model
	$(BIN)/python -m tests.llm.server
	$(BIN)/pytest -q tests/llm

test-protocols: $(READY)  ## The protocols against their official clients, those for JavaScript too
	$(BIN)/python -m tests.protocols.javascript.node
	$(BIN)/pytest -q -o addopts=--import-mode=importlib tests/protocols  # With the folder that addopts ignores.

test-frameworks: $(READY)  ## One contract for `durable(agent)`, on each framework
	$(BIN)/pytest -q tests/frameworks

test-stores: .venv-stores/.ready  ## The adapters for Qdrant, Chroma, Milvus and Pinecone
	.venv-stores/bin/pytest -q tests/stores

test-api: $(READY)  ## Schemathesis against the OpenAPI document
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-fuzzing
	@$(BIN)/uv pip install --quiet --python .venv-fuzzing/bin/python "schemathesis>=4.32,<5"
	$(BIN)/python -m tests.fuzzing .venv-fuzzing/bin/schemathesis $(FUZZING)

test-parsers: $(READY)  ## Fuzz front matter, YAML, conditions, references, exports and bundles for longer
	EXAMPLES=$(or $(EXAMPLES),10000) $(BIN)/pytest -q tests/fuzzing

playwright: $(READY)
	@$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements.txt -e ".[browser]"

browser: playwright
	$(BIN)/python -m tests.console.browser.chromium

test-console: browser  ## The web console, in the Chromium that is on PATH
	$(BIN)/python -m tests.console.browser.axe
	$(BIN)/pytest -q tests/console/browser

test-sign-in: browser  ## Sign-in against a real OpenID Connect provider, in Chromium
	$(BIN)/python -m tests.sign_in.real.provider
	$(BIN)/pytest -q -o addopts=--import-mode=importlib tests/sign_in  # With the folder that addopts ignores.

test-containers: browser  ## The image, Compose and the chart's pods, in real containers: make test-containers [ONLY=words]
	$(BIN)/python -m tests.deploy.containers -k "$(ONLY)"

test-deploy: $(READY)  ## The chart against an API server, and TLS to Postgres and NATS
	$(BIN)/python -m tests.deploy.programs
	$(BIN)/pytest -q --timeout=900 tests/deploy/real

chaos: $(READY)  ## Real processes under load and faults, and then a check of every invariant
	$(BIN)/python -m tests.chaos $(CHAOS)

bench: browser .venv-peers/.ready  ## Roundel, Restate, DBOS and LangGraph: make bench [ONLY=peers] [ENGINES=agent,dbos] [ROUNDS=1]
	$(BIN)/python -m bench $(ONLY)

bench-retrieval: export RETRIEVAL_DATA := $(value DATA)
bench-retrieval: $(READY)  ## How well and how fast documents are found: make bench-retrieval DATA=folder [ONLY=quality]
	$(BIN)/python -m bench.retrieval --data "$$RETRIEVAL_DATA" $(if $(ONLY),--only $(ONLY)) $(RETRIEVAL)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/generate_sync_client.py --check
	$(BIN)/python -m scripts.reference --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)  ## Also writes the sync client from the async one, and docs/reference/ from the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python scripts/generate_sync_client.py
	$(BIN)/python -m scripts.reference

docs: .venv-docs/.ready  ## Build the manual as a site. A broken link or anchor fails it
	$(BIN)/python scripts/gather_pages.py
	.venv-docs/bin/zensical build --clean --strict
	@echo "To read and search it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

proto: $(READY)  ## Write proto/ again from the contracts
	$(BIN)/python proto/generate.py

history: $(READY)  ## At a release, save what it stores and offers, for all later versions to be tested against
	$(BIN)/python -m tests.histories

pins: $(READY)  ## Pin the dependencies of pyproject.toml again
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra analyzers --extra local \
		--custom-compile-command "make pins" pyproject.toml -o requirements.txt

clean:
	rm -rf build .venv .venv-docs .venv-fuzzing .venv-peers .venv-stores .mypy_cache .ruff_cache .pytest_cache .import_linter_cache .hypothesis

$(READY): pyproject.toml requirements.txt
	@echo "Setting up .venv"
	@test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --disable-pip-version-check uv; }
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	@touch $@

.venv-docs/.ready: docs/requirements.txt | $(READY)
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-docs
	@$(BIN)/uv pip install --quiet --python .venv-docs/bin/python -r $<
	@touch $@

.venv-peers/.ready: bench/peers/requirements.txt | $(READY)
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	@$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-peers/bin/python -r $<
	@touch $@

.venv-stores/.ready: pyproject.toml requirements.txt | $(READY)
	@$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-stores
	@$(BIN)/uv pip install --quiet --python .venv-stores/bin/python -r requirements.txt -e ".[qdrant,chroma,milvus,pinecone]"
	@touch $@
