# Checked with actionlint, and never yet run on GitHub: see docs/untested.md.
name: Checks
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # .ci/run wants root on Debian. The tests make network namespaces and leave orphans to reap.
    container:
      image: node:20-bookworm
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
      - run: |
          apt-get update -qq
          apt-get install -y -qq python3-dev python3-venv
          git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: brew install micropython mosquitto tmux
      # Without CI set, a test whose program exists only on Linux may skip.
      - run: env -u CI scripts/test --all

  build:
    strategy:
      matrix:
        # The oldest runners, since a binary runs on no system older than the one that built it.
        system: [ubuntu-22.04, ubuntu-22.04-arm, macos-14]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: |
          scripts/build-binary
          dist/petbridge --version
          .venv/bin/pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v4
        with:
          name: petbridge-${{ matrix.system }}
          path: dist/
