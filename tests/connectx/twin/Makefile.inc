# The direct backend beside libmlx5. See docs/contributing/verification.md.
EXTRA_DIST += tests/connectx/twin/mutants
CLEANFILES += tests/connectx/twin/logs/*

if HAVE_CONNECTX
connectx_tests += tests/connectx/twin/twin
check_PROGRAMS += tests/connectx/twin/twin
tests_connectx_twin_twin_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_twin_twin_CFLAGS = $(TEST_CFLAGS)
tests_connectx_twin_twin_LDADD = src/libcore.la
tests_connectx_twin_twin_SOURCES = tests/connectx/twin/twin.c \
	tests/connectx/twin/coverage.c tests/connectx/twin/coverage.h \
	tests/connectx/twin/rig.c tests/connectx/twin/rig.h \
	tests/connectx/twin/scenario.c tests/connectx/twin/scenario.h \
	tests/connectx/twin/tracer.c tests/connectx/twin/tracer.h \
	tests/connectx/twin/traffic.c tests/connectx/twin/traffic.h \
	tests/connectx/twin/transcript.c tests/connectx/twin/transcript.h
endif

# Not part of check, as it compiles the data path once for each mutant.
.PHONY: check-twin-mutants
check-twin-mutants: $(connectx_nic) src/libcore.la tests/support/mutant.conf
	$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/connectx/twin/mutants
