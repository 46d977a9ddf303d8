TESTS += tests/lint/layers_test
EXTRA_DIST += tests/lint/layers_test
