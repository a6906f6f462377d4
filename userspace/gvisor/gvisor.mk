# The code that unpacks gVisor's messages is generated.

$(BUILD)/points.pb-c.h: userspace/gvisor/points.proto
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

GVISOR_SOURCES := $(wildcard userspace/gvisor/*.c tests/unit/gvisor/*.c)

$(foreach tree,$(BUILD) $(BUILD)/sanitized $(BUILD)/fuzz,$(GVISOR_SOURCES:%.c=$(tree)/%.o)) \
	$(GVISOR_SOURCES:%=$(BUILD)/lint/%.tidy): $(BUILD)/points.pb-c.h
