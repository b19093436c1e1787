# Each target sets up what it needs, in .venv, with the Python of .python-version or PYTHON=...
PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
PRINT_VERSION := import sys; v = sys.version_info; print("%d.%d" % v[:2]); sys.exit(v < (3, 12))
INSTALL ?= pip install --quiet
# OpenBLAS's idle threads spin, which takes time from the other worker.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

# CUDA 13 needs a driver of series 580 or later and a card of compute capability 7.5 or more.
# With no NVIDIA driver this is empty, and the demo runs on the CPU.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader \
	2>/dev/null | awk -F, 'NR == 1 && $$1 + 0 > 0 \
	{ print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5) ? "cuda13" : "cuda12" }')

.PHONY: demo test test-slow test-install validate manual lint kernels FORCE
# Two installs into one environment must not run at once.
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.installed-%

demo: $(VENV)/.installed $(addprefix $(VENV)/.installed-,$(CUDA))
	$(BIN)/jostle demo

test: $(addprefix $(VENV)/.installed-,dev $(CUDA))
	$(PYTEST) -m "not slow"

test-slow: $(addprefix $(VENV)/.installed-,dev $(CUDA))
	$(PYTEST) -m slow

test-install: $(VENV)/.installed-dev
	$(BIN)/python .ci/check_install.py

validate: $(VENV)/.installed $(addprefix $(VENV)/.installed-,$(CUDA))
	$(BIN)/python -m validation --device $(if $(CUDA),cuda,cpu)

manual: $(VENV)/.installed
	$(BIN)/python docs/write_keywords.py
	$(BIN)/python docs/write_api.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

kernels: $(VENV)/.installed-$(or $(CUDA),nvrtc)
	$(BIN)/python .ci/compile_cuda.py

# Checked on every make. An environment that is broken, or of another Python, is replaced, and the
# stamps of its installs go with it.
$(VENV)/pyvenv.cfg: FORCE
	@version=$$($(PYTHON) -c '$(PRINT_VERSION)') || { \
		echo "$(PYTHON) is missing, or older than 3.12. Install it, or choose another" \
			"interpreter: make PYTHON=/path/to/python3" >&2; exit 1; }; \
	$(BIN)/pip --version 2>/dev/null | grep -qF "(python $$version)" || { \
		echo "$(PYTHON) -m venv --clear $(VENV)"; $(PYTHON) -m venv --clear $(VENV); }

$(VENV)/.installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/$(INSTALL) --editable ".[$*]"
	@touch $@
