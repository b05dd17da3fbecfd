PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUBS ?= common

.PHONY: help demo test lint proto bench

help:
	@echo "make demo    cluster digits across real processes, over mutual TLS"
	@echo "make test    run the tests"
	@echo "make lint    check style, types, imports and the generated stubs"
	@echo "make proto   regenerate common/fedsc/v1 from proto/"
	@echo "make bench   measure speed"

demo: $(VENV)/.base
	$(BIN)/fedsc demo

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) -s proto STUBS="$$fresh" && \
	  diff -r -x __init__.py -x __pycache__ "$$fresh/fedsc/v1" common/fedsc/v1 || \
	  { echo "The stubs are stale: run make proto." >&2; exit 1; }

proto: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
	  --python_out=$(STUBS) --grpc_python_out=$(STUBS) \
	  --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) proto/fedsc/v1/*.proto

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# torch comes first, so that the extras do not pull in a newer build of several gigabytes.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable ".[dev,dask,fedcg]"
	touch $@ $(VENV)/.base
