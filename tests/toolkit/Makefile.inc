# The counters, and doctor, topo, top, stats and drain.
TOOLKIT_UNIT_TESTS = tests/toolkit/counters_test tests/toolkit/pcie_test \
	tests/toolkit/publish_test tests/toolkit/watch_test tests/toolkit/folder_test \
	tests/toolkit/drain_verdict_test tests/toolkit/drain_watcher_test tests/toolkit/record_test
check_PROGRAMS += $(TOOLKIT_UNIT_TESTS)
TESTS += $(TOOLKIT_UNIT_TESTS)

tests_toolkit_counters_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_counters_test_LDADD = $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka
tests_toolkit_drain_verdict_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_toolkit_drain_verdict_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_drain_verdict_test_LDADD = src/cli/drain/libdrain.la $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka
tests_toolkit_drain_watcher_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_toolkit_drain_watcher_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_drain_watcher_test_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=opendir
tests_toolkit_drain_watcher_test_LDADD = $(UNIT_LIBS)
tests_toolkit_folder_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_toolkit_folder_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_folder_test_LDADD = $(UNIT_LIBS)
tests_toolkit_pcie_test_SOURCES = tests/toolkit/pcie_test.c src/cli/doctor/pcie.c
tests_toolkit_pcie_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_pcie_test_LDADD = -lcmocka
tests_toolkit_publish_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_toolkit_publish_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_publish_test_LDADD = tests/support/libfabric.la $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka
tests_toolkit_record_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_toolkit_record_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_record_test_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=writev,--wrap=syslog,--wrap=__syslog_chk
tests_toolkit_record_test_LDADD = $(UNIT_LIBS)
tests_toolkit_watch_test_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_watch_test_LDADD = $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka

check_LTLIBRARIES += tests/toolkit/mock.la tests/toolkit/mock-old.la tests/toolkit/stranger.la \
	tests/toolkit/account.la
TOOLKIT_MOCK_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath /nowhere
tests_toolkit_mock_la_SOURCES = tests/toolkit/mocks/libraries.c
tests_toolkit_mock_la_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_mock_la_LDFLAGS = $(TOOLKIT_MOCK_LDFLAGS)
tests_toolkit_mock_old_la_SOURCES = tests/toolkit/mocks/libraries.c
tests_toolkit_mock_old_la_CFLAGS = $(TEST_CFLAGS) -DWITHOUT_OPTIONAL_CALLS
tests_toolkit_mock_old_la_LDFLAGS = $(TOOLKIT_MOCK_LDFLAGS)
tests_toolkit_stranger_la_SOURCES = tests/toolkit/mocks/stranger.c
tests_toolkit_stranger_la_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_stranger_la_LDFLAGS = $(TOOLKIT_MOCK_LDFLAGS)
tests_toolkit_account_la_SOURCES = tests/toolkit/mocks/account.c
tests_toolkit_account_la_CFLAGS = $(TEST_CFLAGS)
tests_toolkit_account_la_LDFLAGS = $(TOOLKIT_MOCK_LDFLAGS)

TOOLKIT_SHELL_TESTS = tests/toolkit/doctor_advice_test tests/toolkit/doctor_network_test \
	tests/toolkit/doctor_test tests/toolkit/drain_test tests/toolkit/libraries_test \
	tests/toolkit/manual_test tests/toolkit/run_test tests/toolkit/top_test
TESTS += $(TOOLKIT_SHELL_TESTS)
EXTRA_DIST += $(TOOLKIT_SHELL_TESTS) tests/toolkit/common.bash tests/toolkit/doctor.bash \
	tests/toolkit/slow-port.fabric
