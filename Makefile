# `make` builds build/bin/despina. Needs only python3 and make: the rest is installed under .toolchain/.

TOOLCHAIN := .toolchain/build
EXPORTER := .toolchain/export
BIN := $(CURDIR)/$(TOOLCHAIN)/bin
JOBS ?= $(shell nproc)

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: build exporter
build: build/build.ninja
	@$(BIN)/cmake --build build --parallel $(JOBS)

exporter: $(EXPORTER)/installed

build/build.ninja: $(TOOLCHAIN)/installed CMakePresets.json
	$(BIN)/cmake --preset release

$(TOOLCHAIN)/installed: environment.yml
	python3 tools/install_environment.py $< $(@D) && touch $@

$(EXPORTER)/installed: environment-export.yml | $(TOOLCHAIN)/installed
	python3 tools/install_environment.py $< $(@D) && touch $@
