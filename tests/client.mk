# The Python client, in clients/python/. tests/e2e/test_client.py tests it, and lint.mk checks it.

.PHONY: wheel

# From a copy, because setuptools leaves its own files beside the source.
wheel: ## Build the Python client's wheel, in build/wheel/
	$(Q)scripts/install-packages wheel
	$(Q)rm -rf $(BUILD)/wheel && mkdir -p $(BUILD)/wheel
	$(Q)cp -r clients/python $(BUILD)/wheel/source
	$(Q)$(PYTHON) -m pip wheel -q --no-index --no-build-isolation --no-cache-dir \
		-w $(BUILD)/wheel $(BUILD)/wheel/source
	$(Q)rm -rf $(BUILD)/wheel/source
