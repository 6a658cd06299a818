PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
PIP := $(INSTALL) --constraint constraints.txt
WRONG_PYTHON = The pinned packages have wheels for Python 3.11 to 3.14 only. Name such a Python: make PYTHON=python3.13
STOP_IF_CHROMIUM = for name in "$${CHROMIUM:-chromium-headless-shell}" chromium chromium-browser google-chrome; do command -v "$$name" && exit; done

# Packages are installed uncompiled, to save time. Without this, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve agent test lint collect install browser programs nginx chromium firefox network

# Flags go in ARGS: make serve ARGS="--port 9000"
serve: .venv/serve.stamp
	$(BIN)/voxwire serve $(ARGS)

# The spoken conversation of examples/agent. It takes ARGS too.
agent: .venv/agent.stamp
	$(BIN)/python examples/agent/agent.py $(ARGS)

test: install browser programs network lint collect
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

# This compiles what the tests import, once. Otherwise all four workers would do it at the same time.
collect: .venv/collect.stamp

.venv/collect.stamp: .venv/install.stamp
	$(BIN)/pytest --collect-only -qq --no-summary
	touch $@

install: .venv/install.stamp

# The tests use $CHROMIUM or a Chromium on PATH. Failing that: Debian's as root, or else Playwright's own.
browser: install chromium firefox
	@$(STOP_IF_CHROMIUM); $(BIN)/playwright install chromium

# After the other programs, since apt runs one at a time.
chromium: programs
	@$(STOP_IF_CHROMIUM); \
	if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then \
		apt-get update && apt-get install --yes --no-install-recommends chromium-headless-shell fonts-dejavu-core; \
	fi

# Some tests run in Firefox too, on Linux. It plays nothing without a sound card, so PulseAudio simulates one.
firefox: network
	@missing=; [ "$$(uname)" = Linux ] || exit 0; \
	command -v "$${FIREFOX:-firefox-esr}" || command -v firefox || missing=" firefox-esr"; \
	command -v pulseaudio && command -v pactl || missing="$$missing pulseaudio pulseaudio-utils"; \
	[ -n "$$missing" ] || exit 0; \
	as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	command -v apt-get >/dev/null && $$as_root apt-get update \
		&& $$as_root apt-get install --yes --no-install-recommends $$missing \
		|| { echo "The tests need these packages:$$missing. Install them, and run this again."; exit 1; }

nginx: programs

# One test runs configs/nginx.conf, and one bundles voxwire.js with esbuild. npm fetches Kokoro's voices and 3D renderers.
programs:
	@PATH="$$PATH:/usr/sbin"; missing=; \
	for name in nginx esbuild npm; do command -v $$name || missing="$$missing $$name"; done; \
	[ -n "$$missing" ] || exit 0; \
	as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	command -v apt-get >/dev/null && $$as_root apt-get update \
		&& $$as_root apt-get install --yes $$(echo $$missing | sed s/nginx/nginx-light/) \
		|| { echo "The tests need these programs:$$missing. Install them, and run this again."; exit 1; }

# tests/network builds NATs out of Linux namespaces. Debian's coturn would start as a public service, so that is masked.
network: chromium
	@PATH="$$PATH:/usr/sbin:/sbin"; missing=; [ "$$(uname)" = Linux ] || exit 0; \
	for pair in ip:iproute2 nft:nftables turnserver:coturn; do command -v $${pair%:*} || missing="$$missing $${pair#*:}"; done; \
	[ -n "$$missing" ] || exit 0; \
	as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	if_coturn() { case "$$missing" in *coturn) $$as_root "$$@";; esac; }; \
	command -v apt-get >/dev/null && $$as_root apt-get update \
		&& if_coturn sh -c 'mkdir -p /etc/systemd/system && ln -sf /dev/null /etc/systemd/system/coturn.service' \
		&& $$as_root apt-get install --yes --no-install-recommends $$missing \
		&& if_coturn sh -c 'update-rc.d coturn disable; invoke-rc.d coturn stop; true' \
		|| { echo "The tests need these packages:$$missing. Install them, and run this again."; exit 1; }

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
