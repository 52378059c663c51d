PYTHON ?= python3
BIN := .venv/bin
# Those that need no server, no download and few processes.
QUICK_TESTS := tests/plan tests/config tests/sources tests/decoders tests/decode_step \
	tests/transforms tests/reference tests/test_loader.py tests/contract/test_saved_states.py \
	--ignore tests/plan/test_grouped.py --ignore tests/sources/tokens/test_source.py \
	--ignore tests/transforms/chat --ignore tests/transforms/test_tokenize.py \
	--ignore tests/transforms/test_scaling.py --ignore tests/decoders/test_jpeg.py

.PHONY: run test lint format benchmark

run: .venv/.installed
	$(BIN)/python run.py dataset=en_hi loader.workers=8

test: .venv/.installed-dev .venv/transformers-4.57
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not slow and not cluster'
	$(BIN)/pytest -q -m 'not slow and cluster'

.PHONY: test-quick
test-quick: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not slow and not cluster' $(QUICK_TESTS)

.PHONY: test-slow
test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 -m 'slow and not cluster'
	$(BIN)/pytest -q -m 'slow and cluster'

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# The pages of the reference that come from annotations and docstrings.
.PHONY: docs
docs: .venv/.installed-dev
	$(BIN)/python docs/generate.py

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks

# The tests that draw their cases at random, each for this long.
FUZZ_SECONDS ?= 120
FUZZ_SEED ?= $(shell date +%s)000
.PHONY: fuzz
fuzz: .venv/.installed-dev
	PIPELINES_FUZZ_SECONDS=$(FUZZ_SECONDS) PIPELINES_FUZZ_SEED=$(FUZZ_SEED) $(BIN)/pytest -q -n 2 \
		--timeout 0 tests/contract/test_combinations.py tests/contract/test_fuzzing.py

# Each extra at its newest version, apart from the dev tools.
.PHONY: extras
extras: .venv/.installed-dev
	$(BIN)/python .ci/extras.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(PIP_OPTIONS) -e '.[dev]'
	touch $@ .venv/.installed

# The oldest release that pipelines.trainers.transformers supports, and libraries of its time.
.venv/transformers-4.57: | $(BIN)/python
	rm -rf $@.partial
	$(BIN)/pip install -q $(PIP_OPTIONS) --no-deps --target $@.partial \
		'transformers==4.57.*' 'tokenizers>=0.22,<=0.23.0' 'huggingface_hub>=0.34,<1' 'datasets==4.1.*'
	mv $@.partial $@
