name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Every test, on Linux
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The tests install Debian's packages, change user and mount file systems. Killed processes need a reaper.
    container:
      image: python:3.15-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # One test builds an archive with the first release.
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --system --add safe.directory "$PWD"
      - run: bash .ci/run

  # Most tests need Linux. The other systems read the file formats, then build and run real programs.
  portable:
    name: Build and run, on ${{ matrix.os }} for Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.15"] # The target. The builder always runs on 3.15.
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: python -m pip install '.[dev]'
      - run: python -m pytest -q tests/formats
      - uses: actions/setup-python@v6
        id: target
        with:
          python-version: ${{ matrix.python }}
      - name: Compare a first and a later start with a virtual environment
        env:
          TARGET: ${{ steps.target.outputs.python-path }}
        run: |
          for name in cli web site cloud; do
            scratch="$RUNNER_TEMP/$name"
            uv venv --python "$TARGET" "$scratch/venv"
            uv pip install --python "$scratch/venv" "./tests/apps/$name"
            VIRTUAL_ENV="$scratch/venv" uv run --quiet --no-project "$name-app" >"$scratch/expected" 2>"$scratch/expected.err"
            wheeljar build "tests/apps/$name" --python "$TARGET" -o "$scratch/app.pyz"
            wheeljar verify "$scratch/app.pyz"
            for start in first later; do
              "$TARGET" "$scratch/app.pyz" >"$scratch/$start" 2>"$scratch/$start.err"
              diff "$scratch/expected" "$scratch/$start"
              diff "$scratch/expected.err" "$scratch/$start.err"
            done
          done
