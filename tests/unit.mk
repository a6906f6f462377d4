# Each tests/unit/FOLDER/NAME_test.c is a cmocka program. It links against one archive of the
# sanitized sources and of the other files under tests/unit/, and so takes only what it uses.

SAN       := $(BUILD)/sanitized
SAN_FLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

UNIT_FILES   := $(wildcard tests/unit/*.c tests/unit/*/*.c)
UNIT_TESTS   := $(filter %_test.c,$(UNIT_FILES))
UNIT_LIBRARY := $(filter-out userspace/cli/main.c userspace/sensor/object.c $(UNIT_TESTS), \
	$(SOURCES) $(UNIT_FILES))

# T=policy picks a folder, and T=policy/load one program.
UNIT_PICKED := $(if $(T),$(filter $(foreach t,$(T),tests/unit/$t/% tests/unit/$t_test.c), \
	$(UNIT_TESTS)),$(UNIT_TESTS))
UNIT_RUNS   := $(UNIT_PICKED:%.c=$(SAN)/%.run)

.PHONY: test-unit unit-runs $(UNIT_RUNS)

test-unit: ## Run the unit tests under ASan and UBSan (T=FOLDER or T=FOLDER/NAME for some)
	+$(call prepare,build unit,unit-runs)

unit-runs: $(UNIT_RUNS)
	$(if $^,,$(error No unit test matches '$(T)'))

$(UNIT_RUNS): %.run: %
	@UBSAN_OPTIONS=print_stacktrace=1 $< >$<.log 2>&1 || { cat $<.log; echo "FAILED: $<"; exit 1; }
	@printf '  PASS  %s (%s)\n' $(<:$(SAN)/tests/unit/%_test=%) "$$(grep -c '^\[ *OK \]' $<.log)"

$(UNIT_TESTS:%.c=$(SAN)/%): %: %.o $(SAN)/libpicket.a
	$(call say,LD,$@)
	$(Q)$(CC) $(SAN_FLAGS) -Wl,--as-needed $(LDFLAGS) -o $@ $^ -lcmocka $(PK_LIBS)

# Appended and not replaced, because two folders may hold files of one name.
$(SAN)/libpicket.a: $(UNIT_LIBRARY:%.c=$(SAN)/%.o)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(SAN)/%.o: %.c
	$(call say,SAN,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(PK_FLAGS) $(WARNINGS) $(SAN_FLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

$(SAN)/tests/%.o: WARNINGS := $(TEST_WARNINGS)
$(SAN)/tests/%.o: PK_FLAGS += -Itests/unit
$(SAN)/userspace/policy/shipped.o: $(wildcard rules/*.json rules/*/*.json)

-include $(patsubst %.c,$(SAN)/%.d,$(UNIT_LIBRARY) $(UNIT_TESTS))
