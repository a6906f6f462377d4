# `make help` lists the targets. Everything that is made goes to build/.

VERSION := 0.1.0
BUILD   := build
CLANG   ?= clang
CFLAGS  ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Werror
HARDEN   := -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fPIE
PK_FLAGS := -std=gnu11 -D_GNU_SOURCE -DPK_VERSION='"$(VERSION)"' -Iuserspace -I. -I$(BUILD)
PK_LIBS  := -lbpf -lelf -lz -lcjson -lncursesw -ltinfo -levent_extra -levent_core -lm \
	-lcbor -lseccomp -lcap -lpsl -lutf8proc -lmnl
HELPER_LIBS := -lcurl -lcrypto -lsqlite3 -lmicrohttpd -lresolv -lprotobuf-c
LINK      = $(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)

SOURCES := $(wildcard userspace/*/*.c userspace/*/*/*.c exporters/*.c exporters/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

# Each userspace/cli/picket-NAME.c is a helper program. Only those may link HELPER_LIBS.
MAINS   := userspace/cli/main.c $(wildcard userspace/cli/picket-*.c)
HELPERS := $(patsubst userspace/cli/%.c,$(BUILD)/%,$(filter-out %/main.c,$(MAINS)))

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-5s %s\n' '$1' '$2')

.DELETE_ON_ERROR:
.PHONY: all clean help reference

all: $(BUILD)/picket ## Build build/picket and its helper programs

$(BUILD)/picket: $(BUILD)/userspace/cli/main.o $(BUILD)/libpicket.a | $(HELPERS)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(PK_LIBS)

$(HELPERS): $(BUILD)/%: $(BUILD)/userspace/cli/%.o $(BUILD)/libpicket.a
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(PK_LIBS) $(HELPER_LIBS)

# From an archive, each program takes only the code that it calls, and only that code's libraries.
$(BUILD)/libpicket.a: $(filter-out $(MAINS:%.c=$(BUILD)/%.o),$(OBJECTS))
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs --thin $@ $^

$(BUILD)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(PK_FLAGS) $(WARNINGS) $(HARDEN) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# The compiler's dependency files do not list what .incbin reads.
$(BUILD)/userspace/policy/shipped.o: $(wildcard rules/*.json rules/*/*.json)

reference: $(BUILD)/picket ## Bring docs/rules.md and the policy schema up to date with the tables
	$(Q)$< check --reference >docs/rules.md
	$(Q)$< check --schema >rules/schema/policy.json

clean: ## Remove build/
	rm -rf $(BUILD)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9_.-]+:.*## / { printf "  %-22s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include bpf/bpf.mk deploy/install.mk $(wildcard userspace/*/*.mk tests/*.mk)
-include $(OBJECTS:.o=.d)
