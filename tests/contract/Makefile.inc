check_PROGRAMS += tests/contract/contract_test
tests_contract_contract_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_contract_contract_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_contract_contract_test_LDADD = $(HARNESS_LIBS)
tests_contract_contract_test_SOURCES = \
	tests/contract/beds.c tests/contract/connect.c tests/contract/contract.h \
	tests/contract/descriptors.c tests/contract/fork.c \
	tests/contract/devices.c tests/contract/lifecycle.c tests/contract/main.c \
	tests/contract/matching.c tests/contract/memory.c tests/contract/placement.c \
	tests/contract/profiler.c \
	tests/contract/teardown.c tests/contract/threads.c tests/contract/transfer.c

TESTS += tests/contract/contract_test

check_LTLIBRARIES += tests/contract/broken.la
tests_contract_broken_la_CFLAGS = $(TEST_CFLAGS)
tests_contract_broken_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath /nowhere
tests_contract_broken_la_SOURCES = tests/contract/broken.c

CONTRACT_SHELL_TESTS = tests/contract/broken_transports_test tests/contract/library_test \
	tests/contract/mutants tests/contract/nccl_transport_test
TESTS += $(CONTRACT_SHELL_TESTS)
EXTRA_DIST += $(CONTRACT_SHELL_TESTS)
CLEANFILES += tests/contract/logs/*/*
