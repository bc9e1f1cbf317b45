PYTHON ?= python3
BIN := .venv/bin
CASES ?= .cache/cases
# A pinned OpenBLAS kernel can halve NumPy's speed.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE IRC_CASES=$(CASES) $(BIN)/pytest -q --benchmark-columns=min,median,rounds

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-core test-slow lint format docs bench wheel-check clean

demo: .venv/base.stamp  ## Compile the example model and run it
	$(BIN)/python -m irc compile examples/digits/model.pb --target numpy --out .cache/demo/digits_numpy
	PYTHONPATH=.cache/demo $(BIN)/python examples/digits/classify.py

test: .venv/dev.stamp  ## Run the tests
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

test-core: .venv/test.stamp  ## Run the quick tests that need no framework, vendor's runtime or C compiler
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile @tests/core.txt

test-slow: .venv/dev.stamp  ## Run the tests that take minutes or gigabytes
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile -m slow

lint: .venv/dev.stamp  ## Check style, types and layering
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.stamp
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: .venv/base.stamp  ## Rewrite the op reference and the chart
	$(BIN)/python docs/make_ops.py > docs/ops.md
	$(BIN)/python docs/make_chart.py > docs/performance.svg

bench: .venv/bench.stamp  ## Time irc beside its peers, on models that the first run builds
	OPENBLAS_NUM_THREADS=1 $(BENCH) benchmarks
	OPENBLAS_NUM_THREADS=2 $(BENCH) benchmarks/test_executor.py benchmarks/test_decoders.py

wheel-check: .venv/dev.stamp  ## Install a wheel in an empty environment and compile with it
	PYTHON=$(abspath $(BIN))/python bash .ci/wheel-check

clean:
	rm -rf .venv .cache build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/test.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[test]"
	touch $@ .venv/base.stamp

.venv/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/base.stamp .venv/test.stamp

# llama.cpp is compiled here, for this processor.
.venv/bench.stamp: pyproject.toml | $(BIN)/python
	CMAKE_ARGS=-DLLAVA_BUILD=OFF $(BIN)/pip install -q -e ".[bench]"
	touch $@ .venv/base.stamp .venv/test.stamp .venv/dev.stamp
