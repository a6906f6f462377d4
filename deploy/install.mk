# Installing and packaging.

PREFIX      ?= /usr/local
SYSCONFDIR  ?= $(if $(filter /usr,$(PREFIX)),,$(PREFIX))/etc
UNITDIR     ?= $(PREFIX)/lib/systemd/system
ZSHDIR      ?= $(PREFIX)/share/zsh/site-functions
DEB_VERSION ?= $(VERSION)

SHARE = $(DESTDIR)$(PREFIX)/share
# $(call put,FILE) installs its standard input.
put = install -D -m 644 /dev/stdin "$1"

.PHONY: deb install manifest uninstall

install: $(BUILD)/picket ## Install under PREFIX (/usr/local), within DESTDIR
	$(Q)install -D -m 755 $< "$(DESTDIR)$(PREFIX)/bin/picket"
	$(Q)install -D -m 755 -t "$(DESTDIR)$(PREFIX)/libexec/picket" $(HELPERS)
	$(Q)for unit in picket.service picket-api.service; do \
		sed 's|@BINDIR@|$(PREFIX)/bin|; s|@LIBEXECDIR@|$(PREFIX)/libexec/picket|' deploy/$$unit.in | \
			sed 's|@SYSCONFDIR@|$(SYSCONFDIR)|' | $(call put,$(DESTDIR)$(UNITDIR)/$$unit) || exit; \
	done
	$(Q)install -d -m 755 "$(DESTDIR)$(SYSCONFDIR)/picket/policies"
	$(Q)test -e "$(DESTDIR)$(SYSCONFDIR)/picket/config.json" || \
		install -m 644 deploy/config.json "$(DESTDIR)$(SYSCONFDIR)/picket/"
	$(Q)$< manual picket | $(call put,$(SHARE)/man/man1/picket.1)
	$(Q)for command in $$($< manual commands); do \
		$< manual $$command | $(call put,$(SHARE)/man/man1/picket-$$command.1) || exit; \
	done
	$(Q)$< manual bash | $(call put,$(SHARE)/bash-completion/completions/picket)
	$(Q)$< manual zsh | $(call put,$(DESTDIR)$(ZSHDIR)/_picket)
	$(Q)$< manual fish | $(call put,$(SHARE)/fish/vendor_completions.d/picket.fish)
	$(Q)install -D -m 644 -t "$(SHARE)/doc/picket" README.md
	$(Q)install -D -m 644 -t "$(SHARE)/doc/picket/docs" docs/*.md docs/openapi.json
	$(Q)install -D -m 755 -t "$(SHARE)/doc/picket/examples" examples/*
	$(Q)install -D -m 644 -t "$(SHARE)/picket/policies" rules/*.json
	$(Q)install -D -m 644 -t "$(SHARE)/picket/packs" rules/packs/*.json
	$(Q)install -D -m 644 rules/schema/policy.json "$(SHARE)/picket/policy.schema.json"
	$(Q)find dashboards -type f -exec install -D -m 644 {} "$(SHARE)/picket/{}" \;

uninstall: ## Remove that again, but for the config and the journal ('picket detach' first)
	$(Q)rm -rf "$(DESTDIR)$(PREFIX)/bin/picket" "$(DESTDIR)$(UNITDIR)/picket.service" \
		"$(SHARE)"/man/man1/picket.1 "$(SHARE)"/man/man1/picket-*.1 "$(SHARE)/doc/picket" \
		"$(DESTDIR)$(PREFIX)/libexec/picket" "$(DESTDIR)$(UNITDIR)/picket-api.service" \
		"$(SHARE)/picket" "$(SHARE)/bash-completion/completions/picket" \
		"$(DESTDIR)$(ZSHDIR)/_picket" "$(SHARE)/fish/vendor_completions.d/picket.fish"

deb: ## Build build/picket_VERSION_ARCH.deb
	+$(call prepare,build deb,all)
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/debian/picket PREFIX=/usr \
		SYSCONFDIR=/etc UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)deploy/debian/build $(BUILD)/deb $(DEB_VERSION)

manifest: ## Make deploy/kubernetes/picket.yaml from the chart (needs helm)
	$(Q)mkdir -p $(BUILD) && deploy/kubernetes/generate >$(BUILD)/picket.yaml
	$(Q)mv $(BUILD)/picket.yaml deploy/kubernetes/
