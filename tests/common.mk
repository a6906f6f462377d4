# What the other makefiles of this folder share. They are read in alphabetical order, so the
# ones before this file may use these names in recipes only.

PYTHON := /usr/bin/python3

TEST_WARNINGS := $(filter-out -Wconversion,$(WARNINGS))

# $(call prepare,GROUPS,TARGETS) installs the missing packages of GROUPS, then makes TARGETS, on
# every core unless the caller gave -j. Start the recipe's line with `+`.
prepare = $(Q)scripts/install-packages $1 && \
	$(MAKE) --no-print-directory $(if $(V),,-s) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $2
