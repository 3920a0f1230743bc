# Each goal installs what it needs first, on Debian or Ubuntu.

PYTHON_IN_VENV := .venv/bin/python
JOBS ?= $(shell nproc)
CXX_FILES = $(shell find include src python tests examples -name '*.cpp' -o -name '*.h' -o -name '*.c')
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
	cmake --preset dev --log-level=WARNING
	cmake --build build/dev
	ctest --test-dir build/dev --output-on-failure -j $(JOBS)
	$(PYTHON_IN_VENV) -m pytest -q -n $(JOBS) --dist worksteal $(PYTEST)

lint:
	@tools/setup.sh lint
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(PYTHON_IN_VENV) -m ruff format --check
	$(PYTHON_IN_VENV) -m ruff check
	$(PYTHON_IN_VENV) -m mypy
	cmake --preset dev --log-level=WARNING
	run-clang-tidy-19 -quiet -j $(JOBS) -p build/dev "^$(CURDIR)/(src|python|tests|examples)/"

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
