# For those who have make. The tasks are in make.py.
PYTHON ?= python3
TESTS ?= not slow
DEVICE ?= gpu

.PHONY: demo install test lint benchmark gpu

demo install lint benchmark:
	$(PYTHON) make.py $@ $(ARGS)

test:
	$(PYTHON) make.py test -m '$(TESTS)' $(ARGS)

gpu:
	$(PYTHON) make.py gpu $(DEVICE) $(ARGS)
