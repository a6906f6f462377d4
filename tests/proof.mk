# The corpus of harmful and honest programs, and the proof that the tests can fail.

.PHONY: test-corpus test-defects

test-corpus: ## Run the harmful programs, with and without picket, and the honest jobs (needs root)
	+$(call prepare,build workloads e2e corpus,all workloads)
	$(Q)command -v npm >/dev/null || scripts/install-packages npm
	$(Q)$(PYTHON) -m pytest -n $(JOBS) tests/corpus $(if $(K),-k '$(K)') $(PYTEST_FLAGS)

test-defects: ## Plant defects in a copy of the tree, and see a test catch each (needs root)
	+$(call prepare,build unit workloads e2e defects,all workloads)
	$(Q)$(PYTHON) -m pytest -v tests/defects $(if $(K),-k '$(K)') $(PYTEST_FLAGS)
