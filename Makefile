PYTHON ?= python3
BIN := .venv/bin
# A command to run Ray and MLflow under, such as one that confines them to a network namespace.
WRAPPER ?=
IN_PARALLEL := --numprocesses 2 --dist loadgroup --no-loadscope-reorder

.PHONY: setup models demo test test-integration test-slow lint

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,pretrained]'
	touch $@

# For the tests of Hugging Face models, which skip without them.
models: setup
	$(BIN)/textnets inspect hf:sentence-transformers/all-MiniLM-L6-v2 >/dev/null
	$(BIN)/textnets inspect hf:distilbert/distilgpt2 >/dev/null

demo: setup
	$(WRAPPER) $(BIN)/textnets demo --overwrite

test: setup
	$(WRAPPER) $(BIN)/pytest $(IN_PARALLEL)

test-integration: setup
	$(WRAPPER) $(BIN)/pytest $(IN_PARALLEL) -m 'integration and not slow'

test-slow: setup
	$(WRAPPER) $(BIN)/pytest $(IN_PARALLEL) -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
