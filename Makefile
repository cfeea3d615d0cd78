# Shortcuts for tasks.py, which also runs where there is no make. It reads VENV and TORCH from the environment.
PYTHON ?= python3

.PHONY: demo test lint

demo lint:
	$(PYTHON) tasks.py $@

test:
	$(PYTHON) tasks.py test $(ARGS)
