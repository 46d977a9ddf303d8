TESTS += tests/acceptance/acceptance_test
EXTRA_DIST += tests/acceptance/acceptance_test tests/acceptance/mocks
