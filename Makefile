# `make run` and `make test` do all the set-up. ARGS passes flags on: make run ARGS="--seconds 20"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Two files run at a time, in the order of their names, and ARGS=-n0 runs one. Torch's idle threads
# would spin on the other's core.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: run test test-bounds test-heavy fuzz lint bench store-release

run: .venv/installed
	$(BIN)/casino train $(ARGS)

test: .venv/installed
	$(PYTEST) -m 'not slow' $(ARGS)

# The same tests, with every index in compiled code checked. Those of commands, folders and pages are
# left out, since they reach compiled code only through the parts that the others test.
ABOVE_THE_KERNELS := cli experiments web releases/test_samples.py test_changes.py test_docs.py \
	test_layers.py test_learned_game.py test_output_folders.py
test-bounds: .venv/installed
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m 'not slow' $(ABOVE_THE_KERNELS:%=--ignore=tests/%) $(ARGS)

# The slow tests, and tests/heavy: other libraries, a Ray cluster, a browser and clean installs.
# It needs Chromium, Python 3.11 and 3.13, Hugging Face's hub, and for a few minutes 9 GB of disk.
test-heavy: .venv/extras-installed
	$(PYTEST) -m slow --override-ini='norecursedirs=.* samples' $(ARGS)

# Five minutes for each target, or for one: make fuzz ARGS=record
fuzz: .venv/extras-installed
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz $(ARGS) -max_total_time=300

# Stores a commit's files, moves and examples for the tests: make store-release COMMIT=31bb3ea
store-release: .venv/extras-installed
	$(BIN)/python -m tests.releases $(COMMIT)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# ARGS=gpu runs the tests and timings of a GPU, which need no peers.
bench: .venv/$(if $(filter-out gpu,$(or $(ARGS),all)),peers-installed,installed)
	$(BIN)/python -m benchmarks.speed $(ARGS)

# torch comes first, so that no other package's open range chooses its version.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) torch
	$(INSTALL) --editable '.[train,data,dev]'
	touch $@

.venv/extras-installed: .venv/installed
	$(INSTALL) --editable '.[browser,fuzz,openspiel,optuna,ray,rllib,sb3,textarena,torchrl,trl]'
	touch $@

.venv/peers-installed: .venv/installed
	$(INSTALL) --editable '.[bench,sb3]'
	touch $@
