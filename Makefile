PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs bench

demo: export MAD_STORE = demo.mad
demo: export PAGER =
demo: $(VENV)/.demo
	$(BIN)/mad run --model HuggingFaceTB/SmolLM2-360M-Instruct --task arithmetic --limit 20 \
		--agents 3 --rounds 2 --max-tokens 96 --control spread --name debate
	$(BIN)/mad vote --rule plurality --rule majority
	$(BIN)/mad diff debate-control debate --limit 2

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not vllm and not gguf and not shared and not browser"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python -m docs.reference
	$(BIN)/python -m docs.picture

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[transformers]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[transformers,ray,dev]'
	touch $@

$(VENV)/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[transformers,bench]'
	touch $@
