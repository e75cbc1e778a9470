PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export PYO3_PYTHON := $(BIN)/python
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: build demo test rust-test python-test lint rust-lint python-lint format bench package-test

# An optimised, editable install into .venv.
build: .venv/.base
	@echo "Compiling onepass. The first time takes about five minutes on two cores, half of them in onepass-core."
	$(BIN)/pip install -v --no-deps --no-build-isolation -e .
	@# Apart, so that only the compiler is verbose. The name finds what was just installed.
	$(BIN)/pip install -q onepass

demo: build
	$(BIN)/pip install -q matplotlib
	mkdir -p build
	$(BIN)/python examples/deliveries.py build/deliveries.csv
	$(BIN)/onepass replay build/deliveries.csv --label late --model auto --model adagrad \
		--save build/deliveries.onepass --report build/deliveries.html
	@echo "Open build/deliveries.html for the report."

test: rust-test python-test

lint: rust-lint python-lint

rust-test: build
	cargo test --locked --release --config .cargo/tests.toml

python-test: build .venv/.dev
	$(BIN)/pytest -q -n 2

rust-lint: .venv/.base
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

python-lint: build .venv/.dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml onepass._core

format: .venv/.dev
	cargo fmt --all
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: build .venv/.peers
	$(BIN)/python -m benches --out build/bench $(ARGS)

package-test: .venv/.base
	tests/installs.sh

.venv/.base:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1" "maturin>=1.9,<2"
	touch $@

# A peer without a wheel for this platform is left out: its tests skip, its benchmarks say so.
.venv/.dev: .venv/.base pyproject.toml
	$(BIN)/pip install -q --group dev
	-$(BIN)/pip install -q --only-binary :all: --group oracles
	touch $@

.venv/.peers: .venv/.base benches/requirements.txt
	-grep -v '^#' benches/requirements.txt | xargs -I{} $(BIN)/pip install -q --prefer-binary '{}'
	touch $@
