# One non-recursive build. Each folder adds to the lists below in its own Makefile.inc.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include -I$(top_srcdir)/src
COMMON_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR) $(SANITIZER_FLAGS)
AM_CFLAGS = $(COMMON_CFLAGS) -Wconversion -Wshadow -Wmissing-prototypes -fvisibility=hidden
AM_LDFLAGS = $(SANITIZER_FLAGS)

TEST_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tests
TEST_CFLAGS = $(COMMON_CFLAGS) -Wno-unused-parameter

# Not pkglibdir: NCCL first opens its plugin's bare name, and complains of a folder called so.
privatedir = $(libdir)/nccl-railweave

bin_PROGRAMS =
dist_bin_SCRIPTS = scripts/railweave-acceptance
lib_LTLIBRARIES =
noinst_LTLIBRARIES = src/libcore.la
noinst_HEADERS = include/nccl_collnet_abi.h include/nccl_net_abi.h include/verbs_abi.h
check_PROGRAMS =
check_LTLIBRARIES =
check_DATA =
TESTS =
CLEANFILES =
EXTRA_DIST = README.md CHANGELOG.md CONTRIBUTING.md .clang-format .clang-tidy docs scripts

# Everything below the ABI adapters. The plugin, the command and the unit tests link it.
src_libcore_la_SOURCES =

# The sanitizers of GCC 12 misjudge the size of a loaded library's thread-local storage, and crash.
AM_TESTS_ENVIRONMENT = export RW_SRCDIR='$(abs_top_srcdir)' RW_BUILDDIR='$(abs_top_builddir)' \
	RW_SANITIZER='$(SANITIZER)' NCCL_SOCKET_IFNAME=lo \
	ASAN_OPTIONS="intercept_tls_get_addr=0:$$ASAN_OPTIONS" \
	TSAN_OPTIONS="intercept_tls_get_addr=0:$$TSAN_OPTIONS";

include src/base/Makefile.inc
include src/dl/Makefile.inc
include src/device/Makefile.inc
include src/memory/Makefile.inc
include src/control/Makefile.inc
include src/transport/queue/Makefile.inc
include src/transport/path/Makefile.inc
include src/transport/recovery/Makefile.inc
include src/transport/net/Makefile.inc
include src/collnet/Makefile.inc
include src/abi/Makefile.inc
include src/sim/Makefile.inc
include src/cli/Makefile.inc
include packaging/Makefile.inc

if BUILD_TESTS
include tests/support/Makefile.inc
include tests/sim/Makefile.inc
include tests/unit/Makefile.inc
include tests/contract/Makefile.inc
include tests/faults/Makefile.inc
include tests/field/Makefile.inc
include tests/parity/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/softroce/Makefile.inc
include tests/connectx/Makefile.inc
include tests/connectx/twin/Makefile.inc
include tests/connectx/queues/Makefile.inc
include tests/nccl/Makefile.inc
include tests/upgrade/Makefile.inc
include tests/collnet/Makefile.inc
include tests/model/Makefile.inc
include tests/lint/Makefile.inc
include tests/determinism/Makefile.inc
include tests/acceptance/Makefile.inc
include tests/toolkit/Makefile.inc
include tests/events/Makefile.inc
include tests/bench/Makefile.inc
include benchmarks/Makefile.inc
endif
