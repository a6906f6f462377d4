# The chart and the package. Read before suites.mk, so its names serve in recipes only.

.PHONY: test-chart test-fresh test-lintian

test-chart: ## Test the Helm chart on a real API server (KUBERNETES=DIR; needs root)
	+$(call prepare,build workloads e2e pipeline chart,all workloads)
	$(Q)PATH='$(if $(KUBERNETES),$(abspath $(KUBERNETES)):)'$$PATH $(PYTEST) tests/deploy

test-lintian: ## Check the .deb with lintian, but for deploy/debian/lintian-overrides
	+$(call prepare,build deb lintian,deb)
	$(Q)lintian --display-info --pedantic --fail-on error,warning,info,pedantic \
		$(BUILD)/picket_$(DEB_VERSION)_$$(dpkg --print-architecture).deb

test-fresh: ## Follow the README in a minimal Debian 12, from a clone of HEAD (needs root)
	$(Q)scripts/install-packages guest fleet
	$(Q)tests/deploy/fresh $(BUILD)/fresh $(if $(T),T='$(T)')
