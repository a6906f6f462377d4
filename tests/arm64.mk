# Building for arm64 on x86-64, and running what was built in a guest.

ARM64    := $(BUILD)/arm64
# With a clock that counts instructions, a busy host makes no rate or deadline go wrong.
ARM64_RUN = tests/guest/run -I -A arm64 -k $$kernel

# $(call cross,TARGETS) makes them under $(ARM64). Start the recipe's line with `+`.
cross = $(Q)scripts/install-packages build cross && root=$$(scripts/fetch-arm64-root) && \
	$(MAKE) --no-print-directory $(if $(V),,-s) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) \
	BUILD=$(ARM64) SYSROOT="$$root" CC="aarch64-linux-gnu-gcc --sysroot=$$root" \
	AR=aarch64-linux-gnu-ar $1

.PHONY: arm64 arm64-workloads test-arm64

arm64: ## Cross-build build/arm64/picket and its helper programs
	+$(call cross,all)

test-arm64: ## Run the selftest, the demo's kills and the tests marked arm64, in arm64 guests
	$(Q)scripts/install-packages arm64
	+$(call cross,all arm64-workloads)
	$(Q)status=0; for kernel in $(KERNELS); do \
		$(if $(T)$(K),,$(ARM64_RUN) sh -ec 'build/picket selftest; \
			PYTHONPATH=tests $(PYTHON) -m lab.demo --kills' || status=1;) \
		$(ARM64_RUN) -t 7200 $(PYTEST) $(if $(T)$(K),$(E2E),-m arm64 $(ARM64_TESTS)) || status=1; \
	done; exit $$status

# The others need tools that the guest lacks, even to be collected.
ARM64_TESTS = $(shell grep -l 'mark\.arm64' tests/e2e/test_*.py)

# Debian has no musl for cross-building.
arm64-workloads: $(filter-out %-musl,$(patsubst %.c,$(BUILD)/%,$(wildcard tests/workloads/*.c))) \
	$(BUILD)/tests/workloads/call-arm32

$(BUILD)/tests/workloads/call-arm32: tests/workloads/arm32/call.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) --target=armv7-linux-gnueabi -marm -O2 $(TEST_WARNINGS) -ffreestanding -nostdlib \
		-static -fuse-ld=lld -o $@ $<
