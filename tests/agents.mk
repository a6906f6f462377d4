# The real agents, against a mock of their model servers. Read before suites.mk, so its names serve
# in recipes only.

AGENT_MODULES := $(BUILD)/agents/node_modules

.PHONY: test-agents

test-agents: ## Run the real claude and codex under picket, against a mock model (needs root)
	+$(call prepare,build workloads e2e,all workloads $(AGENT_MODULES))
	$(Q)$(PYTEST) tests/agents

$(AGENT_MODULES): tests/agents/npm-packages.txt
	$(Q)command -v npm >/dev/null || scripts/install-packages npm
	$(Q)npm install --silent --no-save --prefix $(@D) $$(cat $<) && touch $@
