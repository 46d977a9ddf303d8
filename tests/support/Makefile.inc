# Runs the processes of a test on a simulated fabric.
check_LTLIBRARIES += tests/support/libfabric.la
tests_support_libfabric_la_SOURCES = tests/support/fabric.c tests/support/fabric.h
tests_support_libfabric_la_CPPFLAGS = $(TEST_CPPFLAGS) -DTOP_BUILDDIR='"$(abs_top_builddir)"'
tests_support_libfabric_la_CFLAGS = $(TEST_CFLAGS)
tests_support_libfabric_la_LIBADD = src/sim/libhost.la
EXTRA_tests_support_libfabric_la_DEPENDENCIES = $(SIM_LIBS)

# The harness of the black-box tests. A program that links HARNESS_LIBS also needs the plugin and
# the simulated fabric to be built.
check_LTLIBRARIES += tests/support/libharness.la
tests_support_libharness_la_CPPFLAGS = $(TEST_CPPFLAGS) \
	-DBUILT_PLUGIN='"$(abs_top_builddir)/src/abi/.libs/libnccl-net-railweave.so"'
tests_support_libharness_la_CFLAGS = $(TEST_CFLAGS)
tests_support_libharness_la_SOURCES = \
	tests/support/buffer.h \
	tests/support/census.c tests/support/census.h \
	tests/support/check.c tests/support/check.h \
	tests/support/connectx.c tests/support/connectx.h \
	tests/support/driver.c tests/support/driver.h \
	tests/support/end.c tests/support/harness.h \
	tests/support/logs.c tests/support/logs.h \
	tests/support/pattern.c tests/support/pattern.h \
	tests/support/redirect.c tests/support/redirect.h \
	tests/support/scene.c tests/support/scene.h tests/support/stage.h \
	tests/support/side.c tests/support/side.h \
	tests/support/stream.c tests/support/stream.h

HARNESS_LIBS = tests/support/libharness.la tests/support/libfabric.la src/cli/libnet.la \
	src/cli/libcli.la -lcmocka

# How this build compiles and links, for build-mutant.
check_DATA += tests/support/mutant.conf
CLEANFILES += tests/support/mutant.conf
EXTRA_DIST += tests/support/build-mutant

tests/support/mutant.conf: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '%s\n' \
		'compile=($(CC) $(DEFS) -D_GNU_SOURCE -I"$(abs_top_builddir)" -I"$(abs_top_srcdir)/include"' \
		'-I"$(abs_top_srcdir)/src" $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS))' \
		'link=($(CC) $(AM_LDFLAGS) $(CFLAGS) $(LDFLAGS))' >$@

EXTRA_DIST += tests/support/cases.bash
