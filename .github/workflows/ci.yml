name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stage: [test, lint, loaders, cross, sanitize, fuzz]
    env:
      CMAKE_C_COMPILER_LAUNCHER: ccache
      CCACHE_DIR: /tmp/ccache
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates ccache git
      - uses: actions/checkout@v6
      - run: git config --global --add safe.directory '*'
      - name: Install micromamba, with which .ci/run installs ggml and actionlint
        uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - run: micromamba --version
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ matrix.stage }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.stage }}-
      - run: .ci/run ${{ matrix.stage }}
