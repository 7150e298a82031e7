PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.tdcl-installed
DEV_INSTALLED := $(VENV)/.tdcl-dev-installed
BUILD_INPUTS := pyproject.toml setup.py constraints.txt $(wildcard csrc/*)
CORE := $(filter-out csrc/bindings.cpp,$(wildcard csrc/*.cpp))
STRICT := -std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Werror -ffp-contract=off -pthread

.PHONY: install demo test test-cpp test-gpu test-package lint

install: $(INSTALLED)

$(INSTALLED): $(BUILD_INPUTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(DEV_INSTALLED): $(BUILD_INPUTS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable ".[dev]"
	touch $(INSTALLED) $@

demo: $(INSTALLED)
	$(BIN)/tdcl-train --task demo --scheduler compvar --difficulty confidence

test: $(DEV_INSTALLED)
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Warnings are errors, and the tests run under AddressSanitizer and UndefinedBehaviorSanitizer.
test-cpp: $(DEV_INSTALLED)
	mkdir -p build
	$(CXX) $(STRICT) -fsyntax-only $$($(BIN)/python -m pybind11 --includes | sed 's/-I/-isystem /g') csrc/bindings.cpp
	$(CXX) $(STRICT) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -Icsrc \
		$(CORE) tests/cpp/test_sampler.cpp -o build/test_sampler
	build/test_sampler

test-package:
	bash tests/check_package.sh $(PYTHON)

# Needs no network. It uses $(PYTHON), so that it runs in whatever environment has a CUDA build of torch.
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(PYTHON) setup.py --quiet build_ext --inplace
	PYTHONPATH=. $(PYTHON) -m pytest -q tests/test_cuda.py
	PYTHONPATH=. $(PYTHON) benchmarks/training.py --device cuda
