# Each bpf/prog/NAME.bpf.c is compiled alone, and all are linked into one object. The skeleton
# holds that object, and gives each of its programs and maps a name in C.

BPFTOOL   ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -I. -I$(BUILD) \
	-DPK_FOR_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))) $(SYSROOT:%=--sysroot=%) \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch 2>/dev/null)

BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/prog/*.bpf.c))

# The kernel fixes the parameters of hooks and callbacks.
$(BPF_OBJECTS): $(BUILD)/%.o: %.c
	$(call say,BPF,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) $(WARNINGS) -Wno-unused-parameter -MMD -MP -c -o $@ $<

# A member for each enum whose values are kept in a map or a record.
$(BUILD)/wire_enums.h: bpf/events.h bpf/wire.h bpf/wire_record.h bpf/lib/flow.h \
	 bpf/lib/stream_table.h
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)sed -En 's/^enum (\w+) \{$$/enum \1 \1;/p' $^ >$@

$(BUILD)/bpf/prog/globals.bpf.o $(BUILD)/lint/bpf/prog/globals.bpf.c.tidy: $(BUILD)/wire_enums.h

# The linker takes a kfunc's section from the first object that names it.
$(BUILD)/bpf/picket.bpf.o: $(BUILD)/bpf/prog/globals.bpf.o $(BPF_OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(BPFTOOL) gen object $@ $^

$(BUILD)/picket.skel.h: $(BUILD)/bpf/picket.bpf.o
	$(call say,GEN,$@)
	$(Q){ echo '#pragma GCC system_header' && $(BPFTOOL) gen skeleton $< name picket; } >$@

# It must be there before the first compile of what may include it.
SKELETON_USERS := $(wildcard userspace/sensor/*.c tests/unit/sensor/*.c)
$(foreach dir,$(BUILD) $(BUILD)/sanitized $(BUILD)/fuzz,$(SKELETON_USERS:%.c=$(dir)/%.o)) \
$(SKELETON_USERS:%=$(BUILD)/lint/%.tidy): | $(BUILD)/picket.skel.h

-include $(BPF_OBJECTS:.o=.d)
