# Each target sets up .venv if needed and calls the `vsmask` command. ARGS is passed on, for example:
#   make study ARGS="--folder ~/LibriSpeech --corpus librispeech --verifier campplus"
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.DEFAULT_GOAL := setup
.PHONY: demo study figures publish lab test lint setup

demo study figures: $(READY)
	$(BIN)/vsmask $@ $(ARGS)

publish: $(READY)
	@test -n "$(RUN)" || { echo "Name the run to publish: make publish RUN=runs/..."; exit 2; }
	$(BIN)/vsmask publish "$(RUN)"

lab: $(READY)
	$(BIN)/jupyter lab notebooks $(ARGS)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[study,dev]"
	$(BIN)/pip install --quiet pesq || echo "pesq needs a C compiler, so the tables will leave PESQ out."
	touch $@
