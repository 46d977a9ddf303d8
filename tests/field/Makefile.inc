# Faults that operators meet, through the built plugin on the simulated fabric.
check_PROGRAMS += tests/field/field_test
TESTS += tests/field/field_test
tests_field_field_test_CPPFLAGS = $(TEST_CPPFLAGS) \
	-DMOCK_NCCL='"$(abs_top_builddir)/tests/field/.libs/mock-nccl.so"'
tests_field_field_test_CFLAGS = $(TEST_CFLAGS)
tests_field_field_test_LDADD = $(HARNESS_LIBS)
tests_field_field_test_SOURCES = \
	tests/field/addresses.c \
	tests/field/bare_image.c \
	tests/field/devices.c \
	tests/field/doubts.c \
	tests/field/field.c tests/field/field.h \
	tests/field/limits.c \
	tests/field/loss.c \
	tests/field/planes.c \
	tests/field/provider.c \
	tests/field/reasons.c \
	tests/field/remedies.c \
	tests/field/restart.c \
	tests/field/settings.c \
	tests/field/unreached.c

EXTRA_tests_field_field_test_DEPENDENCIES = tests/field/mock-nccl.la
check_LTLIBRARIES += tests/field/mock-nccl.la
tests_field_mock_nccl_la_SOURCES = tests/field/mock_nccl.c
tests_field_mock_nccl_la_CFLAGS = $(TEST_CFLAGS)
tests_field_mock_nccl_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath /nowhere

EXTRA_DIST += tests/field/planes-beside-nccl
CLEANFILES += tests/field/logs/*

.PHONY: check-planes
check-planes: all-am tests/field/field_test
	@$(call run_bed,tests/field/planes-beside-nccl)
