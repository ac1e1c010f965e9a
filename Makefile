# Each target is a thin call of one command. The README lists them for machines without make.
PYTHON ?= python3
BIN := .venv/bin
OUT ?= grades
CONFIG ?= ~/.nanocore/config.json

.DEFAULT_GOAL := check
.PHONY: setup check watch hint reset solution submit verify lab lessons grade smoke test lint bench browser firefox searches audits windows terms mutants

# Each target installs only what it needs, unless more is there already.
CORE := $(firstword $(wildcard .venv/ready .venv/ready-lab) .venv/ready-core)
LAB := $(firstword $(wildcard .venv/ready) .venv/ready-lab)
.venv/ready: EXTRAS := [dev]
.venv/ready-lab: EXTRAS := [lab]

setup: .venv/ready

.venv/ready .venv/ready-lab .venv/ready-core: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nanocore needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@echo "Installing nanocore$(EXTRAS) into .venv. This happens once." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock -e ".$(EXTRAS)" >&2
	@$(BIN)/python -m compileall -q nanocore
	@touch $@

check watch hint verify: $(CORE)
	@$(BIN)/nanocore $@ $(EX) $(ARGS)

reset solution: $(CORE)
	@$(BIN)/nanocore $@ $(or $(EX),$(error Name the exercise, as in: make $@ EX=01)) $(ARGS)

submit: $(CORE)
	@$(BIN)/nanocore $@ $(ARGS)

lab: $(LAB)
	@$(BIN)/nanocore $@ $(ARGS)

lessons: $(LAB)
	@$(BIN)/nanocore rerun $(ARGS)

grade: $(CORE)
	@$(BIN)/nanocore grade "$(or $(SUBMISSIONS),$(error Name the work, as in: make grade SUBMISSIONS=submissions))" --out "$(OUT)" $(ARGS)

smoke: $(CORE)
	@$(BIN)/nanocore agent --real --config "$(CONFIG)" --session smoke -m "Reply with OK only." $(ARGS)

# Without bytecode, each process that a test starts would compile its imports anew.
test: setup
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest tests lessons --nbval --nbval-current-env \
		-n auto --dist loadfile --no-loadscope-reorder -q $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	@$(BIN)/python -m tests.bench $(ARGS)

browser: setup
	@$(BIN)/python -m tests.workbook.site.survey $(ARGS)

firefox: setup
	$(BIN)/python -m pytest tests/firefox/pages.py -q $(ARGS)

terms: setup
	@$(BIN)/python -m tests.workbook.grading.terms.player $(ARGS)

# Only mutmut's list of changes is used, so what its own command needs is left out.
.venv/mutmut: | .venv/ready
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ mutmut==3.10.0 libcst==1.10.0

mutants: setup .venv/mutmut
	@PYTHONPATH=.venv/mutmut $(BIN)/python -m tests.mutants $(EX) $(ARGS)

searches: setup
	@$(BIN)/python -m tests.audit.exploring.searches $(ARGS)

audits: setup
	@$(BIN)/python examples/audit_all.py $(ARGS)

windows: setup
	$(BIN)/python -m pytest tests/windows/as_a_user.py -q $(ARGS)
