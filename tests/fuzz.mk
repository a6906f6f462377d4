# Each tests/fuzz/NAME.c is a libFuzzer target. It starts from the files in tests/fuzz/NAME/ and in
# FUZZ_SEEDS_NAME, uses tests/fuzz/NAME.dict if there is one, and keeps what it finds under build/fuzz/.

FUZZ       := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_ALL   := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_RUNS  := $(addprefix fuzz-,$(or $(T),$(FUZZ_ALL)))
FUZZ_SECONDS ?= 600

FUZZ_SEEDS_policy := rules
# The functions that a target replaces with its own __wrap_NAME.
FUZZ_WRAPS_control := pk_monitor_catch_up pk_slots_track_origins pk_slots_find_origin

FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ)/%.o, \
	$(filter-out userspace/cli/main.c userspace/sensor/object.c,$(SOURCES)))

.PHONY: fuzz $(FUZZ_RUNS)

fuzz: ## Run each fuzzer for ten minutes (T=NAME for some, FUZZ_SECONDS=N)
	+$(call prepare,build fuzz,$(FUZZ_RUNS))

$(FUZZ_RUNS): fuzz-%: $(FUZZ)/bin/%
	@mkdir -p $(FUZZ)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=16384 -len_control=0 \
		-artifact_prefix=$(FUZZ)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $(FUZZ)/corpus/$* $(FUZZ_SEEDS_$*) \
		$(wildcard tests/fuzz/$*/) \
		>$(FUZZ)/$*.log 2>&1 || { tail -n 60 $(FUZZ)/$*.log; echo "FAILED: $<"; exit 1; }
	@printf '  PASS  %s (%s)\n' $* "$$(tail -n 1 $(FUZZ)/$*.log)"

$(FUZZ_ALL:%=$(FUZZ)/bin/%): $(FUZZ)/bin/%: $(FUZZ)/tests/fuzz/%.o $(FUZZ)/libpicket.a
	$(call say,LD,$@)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--as-needed -o $@ $^ $(PK_LIBS) \
		$(addprefix -Xlinker --wrap=,$(FUZZ_WRAPS_$*))

$(FUZZ)/libpicket.a: $(FUZZ_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZ)/%.o: %.c | $(BUILD)/syscall_list.h
	$(call say,FUZZ,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(PK_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/userspace/policy/shipped.o: $(wildcard rules/*.json rules/*/*.json)

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_ALL:%=$(FUZZ)/tests/fuzz/%.d)
