# Every target installs what it needs: see ops/dev/install.
#
#   make demo    watch a publisher survive SIGKILL, and a consumer copy its tables
#   make test    formatters, linters and every test but the long ones
#   make soak    the long ones
#   make chaos   one of those: every fault under load, with a count of what was lost or repeated
#   make bench   cost, latency and memory beside Debezium: see docs/performance.md
#
# With ORACLE_CONNECT, ORACLE_USER, ORACLE_PASSWORD, KAFKA_BROKERS and SCHEMA_REGISTRY_URL set, the
# tests use those services instead of the local stack. SQLSERVER_CONNECT, SQLSERVER_USER,
# SQLSERVER_PASSWORD and SQLSERVER_CA_FILE add a SQL Server to them.

SHELL := bash
.NOTPARALLEL:
.PHONY: demo test soak chaos lint test-rust test-stack binary tools suite

export PATH := $(CURDIR)/.cache/bin:$(PATH)
export HIGHWATER_BIN ?= $(or $(CARGO_TARGET_DIR),target)/debug/highwater

PYTHON := .cache/venv/bin/python
PYTEST := $(PYTHON) -m pytest
COMPOSE = $(shell docker compose version &>/dev/null && echo docker compose || echo docker-compose)
SCRIPTS = $(shell grep -rlE '^.!/usr/bin/env bash' ops .ci)

# Variables that `ops/dev/stack env` set still mean the local stack.
LOCAL_ORACLE := $(shell ops/dev/stack env 2>/dev/null | sed -n 's/.*ORACLE_CONNECT=//p')
ifeq ($(filter-out $(LOCAL_ORACLE),$(ORACLE_CONNECT)),)
WITH_SERVICES := ops/dev/stack run
else
EXTERNAL := and not local
endif

demo: binary
	HIGHWATER_STACK=demo-stack PYTHONPATH=ops/dev ops/dev/stack run $(PYTHON) -m demo

test: lint test-rust test-stack

soak: tools binary
	HIGHWATER_SIM_SEEDS=100000 cargo test --locked --release --test simulator
	$(WITH_SERVICES) $(PYTEST) -m 'soak $(EXTERNAL)'
	$(WITH_SERVICES) ops/dev/try-install

chaos: tools binary
	HIGHWATER_STACK=chaos-stack ops/dev/stack run $(PYTEST) tests/stack/test_chaos.py -m soak

.PHONY: bench bench-report
# As Kafka's own scripts start it. The tests' collector has pauses that would set both sides' p99.
bench: export HIGHWATER_BROKER_JVM = -Xms1G -Xmx1G -XX:+UseG1GC -XX:MaxGCPauseMillis=20 \
	-XX:InitiatingHeapOccupancyPercent=35
bench: tools
	cargo build --locked --release --bin highwater --bench in_memory
	HIGHWATER_BIN=$(or $(CARGO_TARGET_DIR),target)/release/highwater HIGHWATER_STACK=bench \
		PYTHONPATH=benches ops/dev/stack run $(PYTHON) -m bench $(ARGS)

bench-report: tools
	PYTHONPATH=benches $(PYTHON) -m bench.report $(ARGS)

lint: tools
	cargo fmt --check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	shellcheck $(SCRIPTS)
	$(COMPOSE) config --quiet
	promtool check rules ops/prometheus/alerts.yml
	promtool test rules ops/prometheus/alerts.test.yml
	.cache/venv/bin/kubernetes-validate --strict ops/kubernetes/*.yaml
	cargo clippy --locked --all-targets --all-features -- -D warnings

test-rust: tools
	cargo test --locked

test-stack: tools binary
	$(WITH_SERVICES) $(MAKE) --no-print-directory suite

# Tests mostly wait, so they run side by side, except those that disturb a service.
suite:
	$(PYTEST) tests/stack -m 'not soak and not exclusive $(EXTERNAL)' --numprocesses 3
	$(PYTEST) tests/standin -m 'not soak $(EXTERNAL)'
ifneq ($(SQLSERVER_CONNECT),)
	$(PYTEST) tests/sqlserver_standin -m 'not soak $(EXTERNAL)'
endif
ifndef EXTERNAL
	$(PYTEST) tests/stack -m 'not soak and exclusive'
endif

binary:
	ops/dev/install build
	cargo build --locked --features failpoints --bins --examples

tools:
	ops/dev/install build checks
