PYTHON ?= python3
BIN := .venv/bin

# Without it the Snowflake connector probes the metadata addresses of the cloud providers.
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true
# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-airflow2 format bench

demo: .venv/installed
	$(BIN)/contractforge-snowflake demo

test: lint test-airflow2
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-airflow2: .venv-airflow2/installed
	.venv-airflow2/bin/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal -m airflow

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# `make bench ONLY="10k 1m"` runs just those.
bench: .venv/installed .venv-peer/installed
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@

# Airflow 2.11 needs Python 3.12 or older, and cannot read a connection's password with cryptography 47 or later.
AIRFLOW2_PYTHON ?= $(PYTHON)
.venv-airflow2/installed: pyproject.toml | $(BIN)/uv
	test -d $(@D) || $(AIRFLOW2_PYTHON) -m venv --without-pip $(@D)
	$(INSTALL) --editable '.[dev]' 'apache-airflow==2.11.2' 'cryptography<47'
	touch $@

# The products that the benchmarks compare with stay out of our own environment.
.venv-peer/installed: | $(BIN)/uv
	test -d $(@D) || $(PYTHON) -m venv --without-pip $(@D)
	$(INSTALL) contractforge-core==0.2.0 contractforge-snowflake==0.2.0 'snowflake-connector-python<5'
	@# The gate operator's metadata stops Airflow from starting, so only its code is kept.
	$(INSTALL) --no-deps --target $(@D)/gate snowflake-data-quality-gate-operator==0.1.1
	rm -r $(@D)/gate/*.dist-info
	touch $@
