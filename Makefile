PYTHON ?= python3
BIN := .venv/bin
BENCH ?= steps programs transforms operations layers training checkers features

.PHONY: demo test test-peers lint bench

demo: .venv/.demo
	$(BIN)/python demos/breast_cancer.py

test: .venv/.dev
	$(BIN)/python -m pytest -q

test-peers: .venv-test-peers/.ready
	.venv-test-peers/bin/python -m pytest -q tests/peers

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/.dev .venv-peers/.ready
	for name in $(BENCH); do \
	  env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$$name.py $(ARGS) || exit 1; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# HIPS autograd has our import name, so the peers get an environment of their own.
.venv-peers/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r $<
	touch $@

# PyTorch and JAX are large, so the tests that need them get an environment of their own too.
.venv-test-peers/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-test-peers
	.venv-test-peers/bin/python -m pip install --quiet --editable ".[dev]" torch==2.13.0 jax
	touch $@
