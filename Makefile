# Each goal installs what it needs first, on Debian or Ubuntu.

PYTHON_IN_VENV := .venv/bin/python
JOBS ?= $(shell nproc)
PRESET ?= dev
# So that two build folders share what ccache holds.
export CCACHE_BASEDIR := $(CURDIR)
CXX_FILES = $(shell find include src python tests examples bench -name '*.cpp' -o -name '*.h' -o -name '*.c')
HAS_GPU = $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)

.PHONY: run test lint format wheel clean

## Builds, and runs a short demonstration: on the GPU if there is one, else on the CPU.
run:
	@tools/setup.sh run $(if $(HAS_GPU),gpu)
	cmake --preset release --log-level=WARNING
	cmake --build build/release --target despina_python despina_cli
	PYTHONPATH=build/release/python $(PYTHON_IN_VENV) -m despina --demo

## Builds, and runs every test. PYTEST="-k matmul --device cpu" passes options on.
test:
	@tools/setup.sh test
	cmake --preset $(PRESET) --log-level=WARNING
	cmake --build build/$(PRESET) -j $(JOBS)
	ctest --test-dir build/$(PRESET) --output-on-failure -j $(JOBS)
	DESPINA_BUILD_DIR=build/$(PRESET) $(PYTHON_IN_VENV) -m pytest -q -n $(JOBS) --dist worksteal $(PYTEST)

lint:
	@tools/setup.sh lint
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(PYTHON_IN_VENV) -m ruff format --check
	$(PYTHON_IN_VENV) -m ruff check
	$(PYTHON_IN_VENV) -m mypy
	cmake --preset unity --log-level=WARNING
	cmake --build build/unity --target despina_prelude
	run-clang-tidy-19 -quiet -j $(JOBS) -p build/unity "^$(CURDIR)/(src|python|tests|examples|build/unity/(?!.*nanobind).*/Unity)/"

format:
	@tools/setup.sh lint
	@clang-format-19 -i $(CXX_FILES)
	$(PYTHON_IN_VENV) -m ruff check --fix-only
	$(PYTHON_IN_VENV) -m ruff format

wheel:
	@tools/setup.sh run
	CXX=clang++-19 CC=clang-19 $(PYTHON_IN_VENV) -m pip wheel --no-deps --wheel-dir dist --config-settings build-dir=build/wheel .

clean:
	rm -rf build dist
