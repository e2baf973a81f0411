name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run
      - run: python3 tools/check_install.py

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python3 run.py example
      - run: .venv/bin/headrace doctor
      - run: >-
          python3 run.py test tests/test_kernels.py tests/test_reductions.py
          tests/calls/test_cache.py tests/toolchain/test_generated_code.py
      - run: python3 run.py example
        env:
          CC: ziglang
