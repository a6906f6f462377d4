# `make lint` and `make format`. Read before suites.mk, so its names serve in recipes only.
# A stamp under build/lint/ records each check that passed, so only what changed is checked again.

LINT := $(BUILD)/lint

# F='userspace/policy tests/unit/policy' narrows `make lint` and `make format` to those paths.
TREE       := $(shell find $(or $(F),$(filter-out $(BUILD),$(wildcard * .ci))) -type f \
	-not -path '*/__pycache__/*' -not -name '* *')
C_FILES    := $(filter %.c %.h,$(TREE))
PY_FILES   := $(filter %.py scripts/check-includes,$(TREE))
TYPED      := clients/python/picket
SH_FILES   := $(shell awk 'FNR == 1 && /^.!.*[\/ ](ba)?sh$$/ { print FILENAME } { nextfile }' \
	$(TREE) </dev/null)
LINT_STAMPS := $(C_FILES:%=$(LINT)/%.format) $(patsubst %,$(LINT)/%.tidy,$(filter %.c,$(C_FILES))) \
	$(SH_FILES:%=$(LINT)/%.shellcheck) $(if $(PY_FILES),$(LINT)/python$(if $(F),-some)) \
	$(if $(filter $(TYPED)/%,$(PY_FILES)),$(LINT)/mypy)

# $(call flags_for,FILE) is how the compiler sees FILE.
flags_for = $(if $(filter %.bpf.c bpf/%,$1),$(BPF_FLAGS),$(PK_FLAGS) -Itests/unit) \
	$(if $(filter tests/%,$1),$(TEST_WARNINGS),$(WARNINGS)) $(if $(filter bpf/%,$1),-Wno-unused-parameter)

.PHONY: format lint lint-includes lint-stamps compile_commands.json $(LINT)/python-some

format: ## Format the C and the Python (F=PATHS for some)
	$(Q)scripts/install-packages lint
	$(if $(C_FILES),$(Q)clang-format -i $(C_FILES))
	$(if $(PY_FILES),$(Q)$(PYTHON) -m black -q $(PY_FILES))

lint: ## Run clang-format, clang-tidy, shellcheck, black, flake8, mypy and check-includes (F=PATHS for some)
	+$(call prepare,build unit workloads lint,-k lint-stamps)

lint-stamps: lint-includes $(LINT_STAMPS)

lint-includes:
	$(Q)scripts/check-includes

$(LINT)/%.format: % .clang-format
	$(Q)clang-format --dry-run -Werror $<
	@mkdir -p $(@D) && touch $@

$(LINT)/%.tidy: % $(wildcard .clang-tidy */.clang-tidy)
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(call flags_for,$<) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(call flags_for,$<) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

$(LINT)/%.shellcheck: %
	$(Q)shellcheck -x $<
	@mkdir -p $(@D) && touch $@

$(LINT)/python $(LINT)/python-some: $(PY_FILES) pyproject.toml .flake8
	$(Q)$(PYTHON) -m black -q --check --diff $(PY_FILES)
	$(Q)$(PYTHON) -m flake8 $(PY_FILES)
	@mkdir -p $(@D) && touch $@

$(LINT)/mypy: $(wildcard $(TYPED)/*.py examples/*.py) pyproject.toml
	$(Q)$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(LINT)/mypy-cache $(TYPED) examples
	@touch $@

compile_commands.json: ## Describe the build to clangd and other tools
	$(Q)printf '%s\n' $(foreach file,$(filter %.c,$(C_FILES)), \
		'$(subst ','\'',$(CLANG) $(call flags_for,$(file)) -c $(file))') | \
		$(PYTHON) scripts/compile_commands.py >$@

-include $(wildcard $(C_FILES:%=$(LINT)/%.tidy.d))
