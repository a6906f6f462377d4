# The exporter against real collectors, and the page in a real browser.

OTLP_PROTO := $(BUILD)/otlp/node_modules/@opentelemetry/otlp-transformer

.PHONY: test-pipeline

test-pipeline: ## Test with Prometheus, rsyslog, Chromium and OTLP's definitions (needs root)
	+$(call prepare,build workloads e2e pipeline,all workloads $(OTLP_PROTO))
	$(Q)$(PYTHON) -m pytest tests/pipeline $(if $(K),-k '$(K)') $(PYTEST_FLAGS)

# Debian 12 has neither a collector nor opentelemetry-proto. This package is generated from that.
$(OTLP_PROTO):
	$(Q)command -v npm >/dev/null || scripts/install-packages npm
	$(Q)npm install --silent --no-save --ignore-scripts --prefix $(BUILD)/otlp \
		@opentelemetry/otlp-transformer@0.207.0
