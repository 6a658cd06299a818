PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: serve test install

# Flags go in ARGS: make serve ARGS="--port 9000"
serve: .venv/serve.stamp
	$(BIN)/voxwire serve $(ARGS)

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(ARGS)

install: .venv/install.stamp

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "voxwire needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/serve.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[piper]'
	touch $@

.venv/install.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[piper,voxcpm,dev]'
	$(PIP) --no-deps voxcpm
	touch $@ .venv/serve.stamp
