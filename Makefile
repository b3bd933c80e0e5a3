PYTHON ?= python3
BIN := .venv/bin

# Compiling every file would be half of the wait. Python compiles and keeps those that it imports.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/pip install --quiet --no-compile --no-warn-conflicts --disable-pip-version-check
CPU_BUILD := --no-deps --index-url https://download.pytorch.org/whl/cpu --retries 0 --timeout 5
NEW_ENOUGH := import sys; sys.version_info >= (3, 15)
TOO_OLD := cot needs Python 3.15 or later; name one, as in: make claims PYTHON=python3.15

.PHONY: claims test lint faults mutants bench checked readme install

claims: .venv/for-claims .venv/tried-download  ## the lecture's table
	$(BIN)/pytest claims/

test: install  ## the code's own tests; it lists those that fail or are skipped
	$(BIN)/pytest -n 2 -rfEs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: install .venv/tried-download  ## plant bugs, and see which claim catches each
	$(BIN)/python tests/faults.py

mutants: install  ## change the subject code in thousands of places, and see whether a test fails
	$(BIN)/python tests/mutate.py

bench: install .venv/otter  ## time every feature and the peers, and rewrite docs/figures.md; wants an idle machine
	OTTER=$(CURDIR)/.venv/otter/bin/otter $(BIN)/pytest benchmarks --benchmark-quiet --write-figures

checked: install  ## check each checkpoint afresh, so that a new installation need not
	$(BIN)/python tests/checked.py

# LaTeX needs a second pass to count the slides. pdftotext ends each page with a form feed.
readme: install  ## put the report's headline table, its picture and a slide into the README
	$(BIN)/cot report --out report -m card
	cp report/plots/headline.svg docs/headline.svg
	sed -i.old -e '/<!-- headline -->/,/<!-- end -->/{//!d;}' -e '/<!-- headline -->/r report/headline.md' README.md
	rm README.md.old
	$(BIN)/cot slides --out build/deck --claim unseen-combinations
	cd build/deck && pdflatex -interaction=batchmode slides && pdflatex -interaction=batchmode slides
	page=$$(pdftotext build/deck/slides.pdf - | awk -v RS='\f' '/^Result:/ {print NR; exit}') && \
	    pdftoppm -png -singlefile -f "$${page:?no slide of results}" -scale-to 900 build/deck/slides.pdf docs/slide

install: .venv/installed  ## everything: all of `cot`'s commands, its extras, and the tools for testing

# Each step below leaves an empty file in .venv, so that it is done once.

# On Linux, PyPI's torch brings gigabytes of CUDA, so ask PyTorch's own index for the CPU build:
# the release that our figures were measured with, or else any release that this machine can run.
.venv/with-torch: .python-version
	@$(PYTHON) -c '$(NEW_ENOUGH) or sys.exit("$(TOO_OLD)")'
	$(PYTHON) -m venv .venv
	@$(BIN)/python -c '$(NEW_ENOUGH) or sys.exit(".venv was made with an older Python; delete it")'
	$(PIP) $(CPU_BUILD) torch==2.16.0 || $(PIP) $(CPU_BUILD) "torch<3" || echo "Taking torch from PyPI."
	touch $@

# The first import is slow, and should not count against the claims' time budget.
.venv/for-claims: pyproject.toml .venv/with-torch
	$(PIP) --group claims
	$(PIP) --no-deps --editable .
	$(BIN)/python -c "import pytest, torch"
	touch $@

# The claims on published data are left out if it cannot be had. `cot download` tries again.
.venv/tried-download: | .venv/for-claims
	$(BIN)/cot download || true
	touch $@

# Students' code sees the libraries read-only, so it would compile them at every import.
# Some files in them are for other Pythons, and do not compile.
.venv/installed: .venv/for-claims
	$(PIP) --editable ".[dev]"
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@

.venv/otter:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet otter-grader ipykernel
