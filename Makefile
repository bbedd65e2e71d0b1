# Python 3.15 from PATH, or else one that uv has installed.
PYTHON ?= $(or $(shell command -v python3.15 || uv python find --system 3.15 2>/dev/null),python3)
IS_SUPPORTED := -c 'import sys; sys.exit(sys.version_info < (3, 15))'
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal -q
QUICK := not slow and not long and not windows and not spark
READY := .venv/ready
# `make test` covers 3.15 on a bare host.
FULL_HOSTS := 3.10:crowded 3.14t:container
PARTIAL_HOSTS := 3.11:bare 3.12:crowded 3.13:container 3.14:bare
# The tests of file locks, signals and unpacking, which depend on the system rather than on the Python version.
VERSION_INDEPENDENT := test_life_cycle.py test_unpacked_environment.py test_unpacker.py

.PHONY: demo test test-slow test-long test-pythons test-windows test-spark coverage lint bench

# Debian's Python has no ensurepip unless python3-venv is installed, so an outside pip is the second choice.
$(READY): pyproject.toml
	@$(PYTHON) $(IS_SUPPORTED) || { echo 'wheeljar needs Python 3.15. Run `uv python install 3.15`, or set PYTHON.' >&2; exit 1; }
	@$(BIN)/python $(IS_SUPPORTED) 2>/dev/null || rm -rf .venv
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/wheeljar build examples/hello --python $(BIN)/python
	$(BIN)/python examples/demo.py examples/hello/dist/hello.pyz

test: $(READY)
	$(PYTEST) -m '$(QUICK)'

test-slow: $(READY)
	$(PYTEST) -m slow

test-long: $(READY)
	$(PYTEST) -m long

# The launcher's tests, on each supported Python. A crowded host has many packages, and so has already imported the
# standard library's modules that the launcher patches. In a container, the program is PID 1.
test-pythons: $(READY)
	$(call test_launcher,$(FULL_HOSTS))
	$(call test_launcher,$(PARTIAL_HOSTS),$(addprefix --ignore=tests/launch/,$(VERSION_INDEPENDENT)))

test_launcher = set -e; for pair in $(1); do \
		echo "Python $$pair"; \
		TEST_PYTHON=$${pair%:*} TEST_HOST=$${pair\#*:} $(PYTEST) -m '$(QUICK)' tests/launch $(2); \
	done

test-windows: $(READY)
	$(PYTEST) -m windows

test-spark: $(READY)
	$(BIN)/python -m pytest -q -m spark

# TESTS='tests/launch' measures other tests. A failing test does not stop the report. Only a full run has a minimum.
TESTS ?= -n auto -m '$(QUICK)'
coverage: $(READY)
	$(BIN)/coverage erase
	-$(BIN)/coverage run -m pytest -q $(TESTS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage html --quiet
	$(BIN)/coverage report $(if $(filter file,$(origin TESTS)),--fail-under=90)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file .ci/mypy-target.ini
	$(BIN)/lint-imports --no-cache --no-logo

# BENCH='--python PATH' times another interpreter.
bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(BENCH)
