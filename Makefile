PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-gpu lint bench constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/stylecore demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-gpu: install
	$(BIN)/pytest tests/test_cuda.py

bench: install
	$(BIN)/python benchmarks/peers.py

# Pins what is installed. torch pins its own CUDA packages, which differ between platforms.
constraints:
	$(BIN)/pip freeze --exclude-editable | grep -v -i -E '^(nvidia-|cuda-|triton)' > constraints.txt
