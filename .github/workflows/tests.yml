name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  all-checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  platform:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.11", cc: clang }
          - { os: ubuntu-24.04, python: "3.14", cc: zig }
          - { os: ubuntu-24.04-arm, python: "3.13", cc: cc }
          - { os: macos-15, python: "3.13", cc: cc }
          - { os: macos-15-intel, python: "3.12", cc: cc }
          - { os: windows-2025, python: "3.13", cc: cc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    env:
      GRAPHC_FLAGS: cc=${{ matrix.cc }}
      OMP_NUM_THREADS: "2"
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test,compiler]"
      - run: python -m graphc doctor
      - run: python -m pytest -n auto --dist worksteal
