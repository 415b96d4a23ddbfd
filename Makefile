# Each target creates the environment that it needs, in .venv.
PYTHON ?= python3
TESTS ?= not slow
DEVICE ?= gpu
ON_CPU := $(filter cpu,$(DEVICE))
BIN := .venv/bin

.PHONY: demo test lint benchmark gpu

demo: .venv/.has-dev
	$(BIN)/jaxaudio train --config.num_seeds=2 --config.train.updates=200 --workdir=runs/demo

test: .venv/.has-dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m '$(TESTS)' $(ARGS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/.has-peers
	$(BIN)/python -m third_party.benchmark $(ARGS)

# Needs only synthetic data. `make gpu DEVICE=cpu` rehearses it without a card.
gpu: .venv/.has-dev .venv/.has-$(if $(ON_CPU),peers,gpu)
	$(BIN)/python -c "import jax; print(jax.devices('$(DEVICE)'))"
	$(BIN)/pytest tests/kernels/test_conv_pool.py tests/train/test_program.py
	$(BIN)/python -m third_party.rehearsal
	$(BIN)/python -m third_party.benchmark --gpu --workloads=default,raw,mel \
		$(if $(ON_CPU),--brief --rounds=1) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.has-%: pyproject.toml setup.py | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@
