PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
PIP := $(INSTALL) --constraint constraints.txt
WRONG_PYTHON = The pinned packages have wheels for Python 3.11 to 3.14 only. Name such a Python: make PYTHON=python3.13
STOP_IF_CHROMIUM = for name in "$${CHROMIUM:-chromium-headless-shell}" chromium chromium-browser google-chrome; do command -v "$$name" && exit; done

# Packages are installed uncompiled, to save time. Without this, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve agent test pytest lint install browser programs nginx chromium firefox network

# Flags go in ARGS: make serve ARGS="--port 9000"
serve: .venv/serve.stamp
	$(BIN)/voxwire serve $(ARGS)

# The spoken conversation of examples/agent. It takes ARGS too.
agent: .venv/agent.stamp
	$(BIN)/python examples/agent/agent.py $(ARGS)

test: lint pytest

pytest: programs browser
	$(BIN)/python -m tests.run $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/install.stamp

programs:
	scripts/install_programs.sh web chromium firefox network

# The tests use $CHROMIUM or a Chromium on PATH. Failing that: Debian's as root, or else Playwright's own.
browser: install programs
	@$(STOP_IF_CHROMIUM); $(BIN)/playwright install chromium

chromium firefox network:
	scripts/install_programs.sh $@

nginx:
	scripts/install_programs.sh web

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("$(WRONG_PYTHON)")'
	$(PYTHON) -m venv .venv

.venv/serve.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[piper]'
	touch $@

.venv/agent.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[piper,whisper]'
	touch $@ .venv/serve.stamp

.venv/install.stamp: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --no-compile --editable '.[piper,voxcpm,aligner,whisper,pipecat,livekit,plot,cluster,dev]'
	$(PIP) --no-deps voxcpm omnivoice torchaudio pydub accelerate
# PyPI's torchaudio loads only beside a CUDA torch. Without its library it is plain Python, which is all that is used.
	$(BIN)/python -c 'import torchaudio' 2>/dev/null || rm -r .venv/lib/python3*/site-packages/torchaudio/lib
	touch $@ .venv/serve.stamp .venv/agent.stamp
