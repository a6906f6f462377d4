# picket-guest runs in containers that have no libraries, so it is static and links few.

$(BUILD)/picket-guest: private LINK = $(CC) $(CFLAGS) -static-pie \
	-Wl,-z,relro,-z,now,--gc-sections,--strip-debug $(LDFLAGS)
$(BUILD)/picket-guest: private PK_LIBS := -lutf8proc
$(BUILD)/picket-guest: private HELPER_LIBS :=
