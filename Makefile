# Thin wrappers over CMake. Each installs what it needs first.
#
#   make demo [IMAGE=file]   build, self-test, and draw pictures in build/demo
#   make build               the tool, at build/bin/gridwave, and the libraries
#   make test                the C, command-line and Python tests
#   make test-frameworks     the tests in PyTorch and JAX, which take 6 GB to install
#   make sanitize            the C tests under the address and undefined-behaviour sanitizers
#   make lint                the formatters' checks, the linters and the released C interface
#   make references          rewrite the manual's reference pages
#   make bench [ROWS=regex]  our speed beside the roofline and other libraries
#   make wheel               a manylinux wheel with the GPU code and the tool, in dist/
#   make wheel-windows       a Windows wheel for the CPU, in dist/, tested under Wine
#   make cross-windows       the library alone, compiled quickly for Windows
#   make cross-macos         the same for macOS on arm64

BUILD ?= build
PYTHON ?= python3
CMAKE_FLAGS ?=
# This machine's GPUs, since every architecture takes minutes to compile. Without one, code that the
# driver compiles for any GPU from sm_80 on.
GPUS ?= $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
          grep '^[0-9]' | tr -d . | sort -u | paste -sd ';'),80-virtual)

export PYTHON
venv := $(abspath $(BUILD))/venv
frameworks := $(abspath $(BUILD))/frameworks
configure = cmake -S . -B $(BUILD) -G Ninja --log-level=NOTICE --no-warn-unused-cli \
            '-DCMAKE_CUDA_ARCHITECTURES=$(GPUS)' $(CMAKE_FLAGS)
jobs := $(shell nproc | awk '{ print $$1 < 4 ? $$1 : 4 }')
ctest = ctest --parallel $(jobs) --output-on-failure
in_build := PYTHONPATH=$(abspath $(BUILD))/python GRIDWAVE_TOOL=$(abspath $(BUILD))/bin/gridwave

.PHONY: build demo test test-frameworks sanitize lint references bench clean build-all
.PHONY: wheel wheel-windows cross-windows cross-macos
.NOTPARALLEL:

build:
	@scripts/install-packages build
	$(configure)
	cmake --build $(BUILD)

demo: build
	@demo/run $(BUILD) "$$IMAGE"

$(venv)/ready: tests/requirements.txt
	@scripts/install-packages build test python
	$(PYTHON) -m venv $(venv)
	$(venv)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

build-all: $(venv)/ready
	@scripts/install-packages build test
	$(configure) -DGRIDWAVE_TESTS=ON -DGRIDWAVE_PYTHON=ON -DPython_EXECUTABLE=$(venv)/bin/python
	cmake --build $(BUILD)

test: build-all
	@$(BUILD)/bin/gridwave devices | sed -n 's/^cuda  *not available/The GPU tests are skipped/p'
	$(ctest) --test-dir $(BUILD)
	$(in_build) $(venv)/bin/pytest --numprocesses $(jobs) --dist loadfile
	@echo "The tests in PyTorch and JAX are apart: make test-frameworks"

# uv unpacks PyTorch's CUDA libraries several times as fast as pip does.
$(frameworks)/ready: tests/python/frameworks/requirements.txt | $(venv)/ready
	$(venv)/bin/uv venv --quiet --clear --python $(venv)/bin/python $(frameworks)
	$(venv)/bin/uv pip install --quiet --no-cache --python $(frameworks) -r $<
	@touch $@

test-frameworks: $(frameworks)/ready build-all
	$(in_build) $(frameworks)/bin/pytest --numprocesses 2 --dist loadfile tests/python/frameworks

# The physics tests are left out: they take long, and reach no code that the others miss.
sanitize:
	@scripts/install-packages build test
	cmake -S . -B $(BUILD)/sanitize -G Ninja --log-level=NOTICE --no-warn-unused-cli $(CMAKE_FLAGS) \
	    -DGRIDWAVE_SANITIZE=ON -DGRIDWAVE_TESTS=ON -DGRIDWAVE_CUDA=OFF -DGRIDWAVE_MPI=OFF
	cmake --build $(BUILD)/sanitize
	$(ctest) --test-dir $(BUILD)/sanitize --exclude-regex wave_physics

lint: build-all
	@scripts/install-packages lint
	scripts/lint $(BUILD)
	scripts/check-abi $(BUILD)

references: build-all
	$(in_build) $(venv)/bin/python scripts/write-references.py docs

bench: build-all
	$(venv)/bin/pip install --quiet --disable-pip-version-check -r bench/requirements.txt
	$(in_build) $(venv)/bin/python bench/run.py '$(ROWS)'

packer := $(abspath $(BUILD))/packaging/venv
cross = cmake -S . -B $(BUILD)/$(1) -G Ninja --log-level=NOTICE --toolchain packaging/$(1).cmake \
        -DGRIDWAVE_TOOL=OFF -DGRIDWAVE_WERROR=ON $(2) && cmake --build $(BUILD)/$(1) --target gridwave

$(packer)/ready: packaging/requirements.txt
	@scripts/install-packages build python
	$(PYTHON) -m venv $(packer)
	$(packer)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

wheel: $(packer)/ready
	$(packer)/bin/python packaging/build-wheel.py linux $(BUILD)/packaging/linux

wheel-windows: $(packer)/ready
	@scripts/install-packages windows wine
	$(packer)/bin/python packaging/build-wheel.py windows $(BUILD)/packaging/windows

# The instruction sets share their source, so one shows that it compiles.
cross-windows:
	@scripts/install-packages build windows
	$(call cross,windows,-DGRIDWAVE_AVX=OFF -DCMAKE_C_FLAGS_RELEASE=-O0)

cross-macos: $(packer)/ready
	export PATH="$$($(packer)/bin/python -c 'import ziglang; print(*ziglang.__path__)'):$$PATH" && \
	    $(call cross,macos)

clean:
	rm -rf $(BUILD)
