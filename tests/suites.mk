# The suites: unit, fuzz, e2e, fleet and bench. docs/testing.md describes them.

PYTHON := /usr/bin/python3

TEST_WARNINGS := $(filter-out -Wconversion,$(WARNINGS))

# $(call prepare,GROUPS,TARGETS) installs the missing packages of GROUPS, then makes TARGETS, on
# every core unless the caller gave -j. Start the recipe's line with `+`.
prepare = $(Q)scripts/install-packages $1 && \
	$(MAKE) --no-print-directory $(if $(V),,-s) $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $2

# Unit tests
#
# Each tests/unit/FOLDER/NAME_test.c is a cmocka program. It links against one archive of the
# sanitized sources and of the other files under tests/unit/, and so takes only what it uses.

SAN       := $(BUILD)/sanitized
SAN_FLAGS := -O0 -g -fsanitize=address,undefined -fno-sanitize-recover=all

UNIT_FILES   := $(wildcard tests/unit/*.c tests/unit/*/*.c)
UNIT_TESTS   := $(filter %_test.c,$(UNIT_FILES))
UNIT_LIBRARY := $(filter-out $(MAINS) $(UNIT_TESTS), \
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
	$(Q)$(CC) $(SAN_FLAGS) -Wl,--as-needed $(LDFLAGS) -o $@ $^ -lcmocka $(PK_LIBS) $(HELPER_LIBS)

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

# Fuzzers
#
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
	$(filter-out $(MAINS),$(SOURCES)))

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
	$(Q)$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--as-needed -o $@ $^ $(PK_LIBS) $(HELPER_LIBS) \
		$(addprefix -Xlinker --wrap=,$(FUZZ_WRAPS_$*))

$(FUZZ)/libpicket.a: $(FUZZ_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZ)/%.o: %.c
	$(call say,FUZZ,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(PK_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/userspace/policy/shipped.o: $(wildcard rules/*.json rules/*/*.json)

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_ALL:%=$(FUZZ)/tests/fuzz/%.d)

# Workloads
#
# tests/workloads/NAME.c makes the program NAME, and NAME.so.c the library NAME.so.
WORKLOADS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/workloads/*.c)) \
	$(BUILD)/tests/workloads/reach-musl
WORKLOAD_FLAGS = -std=gnu11 -D_GNU_SOURCE -O2 $(TEST_WARNINGS)

.PHONY: workloads

workloads: $(WORKLOADS)

$(WORKLOADS): $(wildcard tests/workloads/*.h)

$(BUILD)/tests/workloads/%: tests/workloads/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(WORKLOAD_FLAGS) $(if $(filter %.so,$@),-shared -fPIC) -o $@ $< \
		-Wl,--as-needed -luring -lbpf

$(BUILD)/tests/workloads/rejudge: tests/workloads/rejudge.c $(BUILD)/libpicket.a
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(LINK) $(PK_FLAGS) $(TEST_WARNINGS) -o $@ $(filter-out %.h,$^) $(PK_LIBS)

$(BUILD)/tests/workloads/%-musl: tests/workloads/%.c
	$(call say,MUSL,$<)
	@mkdir -p $(@D)
	$(Q)musl-gcc $(WORKLOAD_FLAGS) -static -o $@ $<

# End-to-end tests
#
# T=egress picks test_egress.py, K=WORDS is pytest's -k, and PYTEST_FLAGS takes anything else.
PYTEST = $(PYTHON) -m pytest $(if $(K),-k '$(K)') $(PYTEST_FLAGS)
E2E    = $(if $(T),$(T:%=tests/e2e/test_%.py),tests/e2e)
# How many tests run at once. They mostly wait, so it pays to have more than there are cores.
JOBS    ?= $(if $(T)$(K),0,4)
KERNELS ?= 6.1 6.12

CORPUS_MODULES := $(BUILD)/corpus/node_modules
OTLP_PROTO := $(BUILD)/otlp/node_modules/@opentelemetry/otlp-transformer

.PHONY: test test-corpus test-crashes test-defects test-e2e test-guest test-pipeline test-sample test-slow

test: ## Run the unit tests, then the end-to-end tests on this kernel (needs root)
	+$(call prepare,build unit workloads e2e,all workloads unit-runs)
	$(Q)$(PYTEST) -n $(JOBS) -m 'not slow' $(E2E)

test-slow: ## Run the end-to-end tests that `make test` has no time for (needs root)
	+$(call prepare,build workloads e2e guest,all workloads)
	$(Q)tests/guest/fetch-kernel 6.1 >/dev/null
	$(Q)$(PYTEST) -n $(JOBS) -m slow $(E2E)

test-e2e: ## Run only the end-to-end tests (T=FILE, K=WORDS for some)
	+$(call prepare,build workloads e2e,all workloads)
	$(Q)$(PYTEST) -n $(JOBS) $(E2E)

# A guest's CPUs take turns in one thread, where waiting for each other almost doubles the time.
CPUS ?= 1
GUEST_RUN = tests/guest/run -k $$kernel -c $(CPUS)
# Instead, so many guests share a kernel's tests.
GUESTS ?= 2
GUEST_PARTS = seq $(GUESTS) | xargs -P 0 -I @ \
	$(GUEST_RUN) -t 7200 $(PYTEST) -v -m kernel $(E2E) --part=@/$(GUESTS)

test-guest: ## Run those that depend on the kernel in QEMU (KERNELS=6.1; T=FILE, K=WORDS for any)
	+$(call prepare,build workloads e2e guest,all workloads)
	$(Q)$(if $(filter upgrade,$(or $(T),upgrade)),PYTHONPATH=tests $(PYTHON) -m lab.release)
	$(Q)status=0; for kernel in $(KERNELS); do \
		$(if $(T)$(K),$(GUEST_RUN) -t 7200 $(PYTEST) $(E2E),$(GUEST_PARTS)) || status=1; \
		$(if $(T)$(K),,$(GUEST_RUN) -a lsm=landlock $(PYTEST) \
			tests/e2e/test_tiers.py -k booted_without || status=1;) \
	done; exit $$status

test-crashes: ## SIGKILL the daemon 100 times under load (needs root)
	+$(call prepare,build workloads e2e,all workloads)
	$(Q)PICKET_CRASHES=100 $(PYTHON) -m pytest -s tests/e2e/test_takeover.py -k random_moments

test-corpus: ## Run the harmful programs, with and without picket, and the honest jobs (needs root)
	+$(call prepare,build workloads e2e corpus,all workloads $(CORPUS_MODULES))
	$(Q)$(PYTEST) -n $(JOBS) tests/e2e/corpus

# The agents' own sandboxes, and tools that their makers publish only there.
$(CORPUS_MODULES): tests/e2e/corpus/npm-packages.txt
	$(Q)command -v npm >/dev/null || scripts/install-packages npm
	$(Q)npm install --silent --no-save --prefix $(@D) $$(cat $<) && touch $@

test-defects: ## Plant defects in a copy of the tree, and see a test catch each (needs root)
	+$(call prepare,build unit workloads e2e,all workloads $(SAN)/libpicket.a)
	$(Q)$(PYTEST) -v tests/e2e/defects

test-sample: ## Run a few of the corpus and of the planted defects, as CI does (needs root)
	+$(call prepare,build unit workloads e2e,all workloads $(SAN)/libpicket.a)
	$(Q)$(PYTEST) -n $(JOBS) -m sample tests/e2e/corpus
	$(Q)$(PYTEST) -m sample tests/e2e/defects

test-pipeline: ## Test with Prometheus, rsyslog, Chromium and OTLP's definitions (needs root)
	+$(call prepare,build workloads e2e pipeline,all workloads $(OTLP_PROTO))
	$(Q)$(PYTEST) tests/e2e/pipeline

# Debian 12 has neither a collector nor opentelemetry-proto. This package is generated from that.
$(OTLP_PROTO):
	$(Q)command -v npm >/dev/null || scripts/install-packages npm
	$(Q)npm install --silent --no-save --ignore-scripts --prefix $(BUILD)/otlp \
		@opentelemetry/otlp-transformer@0.207.0

# Fleet
#
# picket as a service, under real container runtimes and a real kubelet, in a guest.

# A folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and kubelet.
KUBERNETES ?=

.PHONY: test-fleet

test-fleet: ## Run the .deb under Docker, Podman and, given KUBERNETES=DIR, a kubelet, in QEMU
	+$(call prepare,build deb guest fleet,deb)
	$(Q)$(if $(filter image,$(T)),tests/fleet/fetch-base $(BUILD)/fleet-base)
	$(Q)KUBERNETES='$(KUBERNETES)' CPUS=$(CPUS) tests/fleet/boot tests/fleet/main \
		$(BUILD)/picket_$(DEB_VERSION)_amd64.deb $(if $(K),-k '$(K)') \
		$(patsubst %,tests/fleet/test_%.py,$(or $(T),engines own_stack gvisor feedback tool_calls start_gate kubernetes package))

# Benchmarks, the soak and the demo

.PHONY: bench bench-peers demo soak

demo: ## Show an honest build survive and four offenders die (needs root)
	+$(call prepare,build workloads demo,all workloads)
	$(Q)PYTHONPATH=tests $(PYTHON) -m lab.demo

bench: ## Measure what picket costs (ROWS='getppid kill' for some; needs root)
	+$(call prepare,build workloads bench,all workloads)
	$(Q)PYTHONPATH=tests $(PYTHON) -m bench $(ROWS) $(BENCH_FLAGS)

soak: ## Churn sandboxes past a daemon that is restarted (MINUTES=30, SANDBOXES=10000; needs root)
	+$(call prepare,build workloads soak,all workloads)
	$(Q)PYTHONPATH=tests $(PYTHON) -m bench.soak $(if $(MINUTES),--minutes $(MINUTES)) \
		$(if $(SANDBOXES),--sandboxes $(SANDBOXES)) $(if $(SEED),--seed $(SEED))

bench-peers: ## Count instructions in a guest, beside bpftrace (BENCH_FLAGS='--peer ...' for more)
	+$(call prepare,build workloads bench guest peers,all workloads)
	$(Q)tests/guest/run -I -k 6.12 -t 3600 tests/bench/peers $(ROWS) $(BENCH_FLAGS)
