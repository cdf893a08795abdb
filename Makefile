# Each target sets up its own environment. The README has the same steps as plain pip commands.
PYTHON ?= python3

.PHONY: demo test test-all test-lowest bench docs

demo: .venv/ready
	.venv/bin/endosift demo

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports
	.venv-test/bin/pytest -q -n auto --dist loadfile -m "not extras"
	NUMBA_DISABLE_JIT=1 .venv-test/bin/pytest -q -m "bounds and not extras"

# Needs Chromium and Firefox on PATH.
test-all: test .venv-test-all/ready
	ENDOSIFT_NO_SKIPS=1 .venv-test-all/bin/pytest -q -n auto --dist loadfile -m extras

# The oldest version of each dependency that pyproject.toml allows. The test tools stay current.
LOWEST_TESTS ?= tests/io tests/test_format_1.py
test-lowest: .venv-lowest/ready
	NUMBA_CACHE_DIR=.venv-lowest/numba \
		.venv-lowest/bin/pytest -q -n auto --dist loadfile -m "not extras" $(LOWEST_TESTS)

# Needs VLFeat (Debian's libvlfeat1) for the dense SIFT peer.
bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/run.py
	.venv-bench/bin/python benchmarks/live_latency.py

docs: .venv-docs/ready
	.venv-docs/bin/mkdocs build --strict

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e .
	touch $@

.venv-lowest/ready: .venv-test/ready
	.venv-test/bin/uv venv -q --clear --python .venv-test/bin/python .venv-lowest
	.venv-test/bin/uv pip compile -q --python .venv-lowest --resolution lowest-direct \
		--only-binary :all: pyproject.toml -o .venv-lowest/lowest.txt
	.venv-test/bin/uv pip install -q --python .venv-lowest -c .venv-lowest/lowest.txt -e ".[test]"
	touch $@

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q -e ".[$*]"
	touch $@
