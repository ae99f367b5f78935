# Each target does its own set-up in .venv, from the hash-locked files in requirements/.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# pip resolves nothing and fetches no build tools, so a later release of any package changes nothing.
INSTALL := install -qq --disable-pip-version-check --no-deps --no-build-isolation
PIP := $(BIN)/python -m pip $(INSTALL)
SHIPPED := $(VENV)-shipped
SHIP := $(BIN)/python -m pip --python $(SHIPPED) $(INSTALL) --no-compile --only-binary :all:
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate $(LOCK_FLAGS)
PYTEST_FLAGS ?= -n auto

.PHONY: demo test lint bench lock wheel sbom disable-each fuzz limits soak system-packages
.NOTPARALLEL:
.PRECIOUS: $(VENV)/%.installed

demo: $(VENV)/project
	@$(BIN)/checkrein demo

# PYTEST_FLAGS takes pytest's arguments, such as a test file. The source is compiled once for the many processes that the tests start.
test: system-packages $(VENV)/project $(VENV)/dev.installed tests/node/node_modules
	$(BIN)/python -m compileall -q src
	checks/loopback-only.sh $(BIN)/pytest $(PYTEST_FLAGS)

lint: $(VENV)/project $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA names a folder that holds conversations.jsonl, pii.jsonl and injection.jsonl.
# BENCH_FLAGS takes --quick, --output FILE and benchmarks' names. The store is measured on PostgreSQL too, if it is installed.
bench: $(VENV)/project $(VENV)/dev.installed $(VENV)/bench.installed
	$(BIN)/python -m checks.locks bench
	$(BIN)/python benchmarks/all.py $(if $(DATA),--data "$(DATA)") $(BENCH_FLAGS)

# Disables each check in turn, in a copy that reaches only loopback, and lists those that no test misses.
disable-each: system-packages $(VENV)/project $(VENV)/dev.installed tests/node/node_modules
	$(BIN)/python checks/disable_each.py

# Long checks, which docs/limits.md describes. Linux only.
fuzz limits soak: $(VENV)/project $(VENV)/dev.installed
	$(BIN)/python -m checks.$@

wheel: $(VENV)/build.installed
	rm -f dist/*.whl
	$(BIN)/python -m hatchling build --target wheel

# Describes a fresh environment that holds only the wheel and its locked dependencies.
sbom: wheel $(VENV)/sbom.installed
	$(BIN)/python -m checks.locks sbom
	$(PYTHON) -m venv --clear --without-pip $(SHIPPED)
	$(SHIP) --require-hashes -r requirements/runtime.txt
	$(SHIP) --no-index --find-links dist checkrein
	$(BIN)/cyclonedx-py environment $(SHIPPED) --pyproject pyproject.toml --mc-type library \
		--output-file dist/checkrein.cdx.json

# Keeps the pinned versions where it can; LOCK_FLAGS=--upgrade takes the newest.
# The frameworks in the dev group have the narrowest bounds, so that group is resolved first.
lock: $(VENV)/lock.installed
	$(BIN)/python -m checks.locks lock
	$(COMPILE) pyproject.toml --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/runtime.txt
	$(COMPILE) pyproject.toml --extra server --extra postgres --extra notifications -c requirements/dev.txt -o requirements/image.txt
	$(COMPILE) --group build -c requirements/dev.txt -o requirements/build.txt
	$(COMPILE) --group bench -c requirements/build.txt -c requirements/dev.txt -o requirements/bench.txt
	$(COMPILE) --group lock -o requirements/lock.txt
	$(COMPILE) --group sbom -c requirements/build.txt -c requirements/dev.txt -o requirements/sbom.txt

system-packages:
	@checks/system-packages.sh

# Real MCP servers and an identity provider, for the tests.
tests/node/node_modules: tests/node/package-lock.json
	cd tests/node && npm ci --silent --ignore-scripts --no-audit
	@touch $@

$(VENV)/created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11, 5) or sys.exit("Checkrein needs Python 3.11.5 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

# The build tools come first, because some locked packages have no wheel.
$(VENV)/build.installed: requirements/build.txt $(VENV)/created
	$(PIP) --require-hashes -r $<
	@touch $@

$(VENV)/%.installed: requirements/%.txt $(VENV)/build.installed
	$(PIP) --require-hashes -r $<
	@touch $@

$(VENV)/project: pyproject.toml $(VENV)/runtime.installed
	$(PIP) --editable .
	@touch $@
