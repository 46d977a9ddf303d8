# Faults that NCCL's own IB transport rides out, on the plugin and on that transport.
check_PROGRAMS += tests/parity/parity_test
tests_parity_parity_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_parity_parity_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_parity_parity_test_LDADD = $(HARNESS_LIBS)
tests_parity_parity_test_SOURCES = \
	tests/faults/feed.c \
	tests/parity/departure.c \
	tests/parity/firewall.c \
	tests/parity/main.c \
	tests/parity/memlock.c \
	tests/parity/outage.c \
	tests/parity/parity.c tests/parity/parity.h \
	tests/parity/spare.c

TESTS += tests/parity/parity_test tests/parity/nccl_transport_test
EXTRA_DIST += tests/parity/nccl_transport_test tests/parity/table.py
CLEANFILES += tests/parity/logs/*

.PHONY: parity-table
parity-table: all-am nccl-standin tests/parity/parity_test tests/contract/contract_test \
		tests/field/field_test
	@$(AM_TESTS_ENVIRONMENT) $(top_srcdir)/tests/parity/table.py
