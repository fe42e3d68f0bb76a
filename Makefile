# Needs only Python 3.11 or later. Each target installs what it needs into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint man testdata papers coverage accuracy bench clean

demo: $(VENV)/installed  ## The top-mass fit of Bhat, Prosper and Snyder, and an unfolding
	mkdir -p build/demo
	$(BIN)/hepbayes fit --data testdata/top.root:data \
	    --source 'top=testdata/top.root:signal_m{mass}' --source bkg=testdata/top.root:background \
	    -o build/demo/fit.json --plot build/demo/fit.pdf
	$(BIN)/hepbayes unfold --data testdata/jets.root:measured \
	    --response testdata/jets.root:migration --truth testdata/jets.root:generated \
	    -o build/demo/unfolded.json --plot build/demo/unfolded.pdf
	@echo "The results and their plots are in build/demo. The command is $(BIN)/hepbayes."

test: lint  ## The checks of `lint`, then the tests, which run every command in the docs too
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/installed-test $(VENV)/installed-lint  ## Style, types and the layers of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

man: $(VENV)/installed  ## Write the man pages again, after a command's options or help have changed
	$(BIN)/python -m man.generate

testdata: $(VENV)/installed  ## Write the test data again
	$(BIN)/python -m testdata.generate

papers: $(VENV)/installed  ## Reproduce the studies of both papers
	$(BIN)/python -m benchmarks.papers

coverage: $(VENV)/installed-bench  ## Measure how often the errors cover, beside the peers'
	$(BIN)/python -m benchmarks.fit_coverage
	$(BIN)/python -m benchmarks.unfold_coverage

accuracy: $(VENV)/installed  ## Compare real fits with long Markov chains, and time the hardest
	$(BIN)/python -m benchmarks.fit_accuracy
	$(BIN)/python -m benchmarks.fit_quantiles

bench: $(VENV)/installed-bench  ## Time hepbayes beside its peers
	$(BIN)/python -m benchmarks.speed

clean:
	rm -rf build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "hepbayes needs Python 3.11 or later. Try: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@ $(VENV)/installed
