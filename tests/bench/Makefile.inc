# railweave bench, and the pieces that all subcommands share.
check_PROGRAMS += tests/bench/fleet_test tests/bench/text_test
TESTS += tests/bench/fleet_test tests/bench/text_test tests/bench/bench_test
EXTRA_DIST += tests/bench/bench_test

tests_bench_fleet_test_SOURCES = tests/bench/fleet_test.c tests/bench/cluster.c tests/bench/cluster.h
tests_bench_fleet_test_CFLAGS = $(TEST_CFLAGS)
tests_bench_fleet_test_LDADD = $(BENCH_LIBS) -lcmocka
tests_bench_text_test_CFLAGS = $(TEST_CFLAGS)
tests_bench_text_test_LDADD = $(BENCH_LIBS) -lcmocka

check_LTLIBRARIES += tests/bench/libnccl-net-spoiler.la
tests_bench_libnccl_net_spoiler_la_SOURCES = tests/bench/spoiler.c
tests_bench_libnccl_net_spoiler_la_CFLAGS = $(TEST_CFLAGS)
tests_bench_libnccl_net_spoiler_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath /nowhere
