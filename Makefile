# Each target works alone on a fresh machine with Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint results benchmarks

demo: .venv/.installed
	$(BIN)/kreg-sim run truth=sine,doppler sigma=0.1,0.5 n=200,1000 p=1,2 \
		kernel=gaussian,epanechnikov,box 'bandwidth=geomspace(0.01,0.5,25)' replicates=200

# Many tests start a Python of their own, which should not have to compile the package each time.
test: lint
	$(BIN)/python -m compileall -q kreg_sim
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: .venv/.installed
	$(BIN)/python results/reference/regenerate.py

benchmarks: .venv/.benchmarks
	$(BIN)/python benchmarks/run.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.benchmarks: .venv/.%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ .venv/.installed
