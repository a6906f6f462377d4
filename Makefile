# `make help` lists the targets. Everything that is made goes to build/.

VERSION := 0.1.0
BUILD   := build
CLANG   ?= clang
CFLAGS  ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Werror
HARDEN   := -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fPIE
PK_FLAGS := -std=gnu11 -D_GNU_SOURCE -DPK_VERSION='"$(VERSION)"' -Iuserspace -I. -I$(BUILD)
PK_LIBS  := -lbpf -lelf -lz -lcjson -lncursesw -ltinfo -levent_extra -levent_core -lm

SOURCES := $(wildcard userspace/*/*.c userspace/*/*/*.c exporters/*.c exporters/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-5s %s\n' '$1' '$2')

.DELETE_ON_ERROR:
.PHONY: all clean help reference

all: $(BUILD)/picket ## Build build/picket

$(BUILD)/picket: $(OBJECTS)
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS) -o $@ $^ $(PK_LIBS)

$(BUILD)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(PK_FLAGS) $(WARNINGS) $(HARDEN) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# One line for each syscall of each ABI: SYSCALL(64, read, 0).
$(BUILD)/syscall_list.h:
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)for abi in 64 x32 32; do $(CC) -E -dM -include asm/unistd_$$abi.h -x c /dev/null | \
		sed -En "s/^#define __NR_(\w+) (.* )?([0-9]+)\)?$$/SYSCALL($$abi, \1, \3)/p"; \
	done | LC_ALL=C sort > $@

$(BUILD)/userspace/base/syscalls.o $(BUILD)/sanitized/userspace/base/syscalls.o \
$(BUILD)/lint/userspace/base/syscalls.c.tidy: $(BUILD)/syscall_list.h

# The compiler's dependency files do not list what .incbin reads.
$(BUILD)/userspace/policy/shipped.o: $(wildcard rules/*.json rules/*/*.json)

reference: $(BUILD)/picket ## Bring docs/rules.md and the policy schema up to date with the tables
	$(Q)$< check --reference >docs/rules.md
	$(Q)$< check --schema >rules/schema/policy.json

clean: ## Remove build/
	rm -rf $(BUILD)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9_.-]+:.*## / { printf "  %-22s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include bpf/bpf.mk deploy/install.mk $(wildcard tests/*.mk)
-include $(OBJECTS:.o=.d)
