# The tasks are in make.py, which also runs where there is no make.
PYTHON ?= python3
BENCH ?= steps programs transforms operations layers training checkers checker_slips features

.PHONY: demo test test-peers lint bench

demo test test-peers lint:
	@$(PYTHON) make.py $@

bench:
	@for name in $(BENCH); do $(PYTHON) make.py bench $$name $(ARGS) || exit 1; done
