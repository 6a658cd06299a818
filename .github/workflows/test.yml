name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: hub-${{ hashFiles('realtime/voxwire/base/revisions.py') }}
      - name: Install torch without CUDA, which would fill the disk
        run: |
          python -m venv .venv
          .venv/bin/pip install --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' constraints.txt)"
      - name: Let the network tests make namespaces without root
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
