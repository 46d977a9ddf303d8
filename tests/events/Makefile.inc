# The readers of the record: railweave events, the metrics that last, and the alerts.
EVENTS_UNIT_TESTS = tests/events/nic_port_test tests/events/ranking_test tests/events/since_test
check_PROGRAMS += $(EVENTS_UNIT_TESTS)
TESTS += $(EVENTS_UNIT_TESTS)

tests_events_nic_port_test_CFLAGS = $(TEST_CFLAGS)
tests_events_nic_port_test_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=ioctl,--wrap=rw_sysfs_read
tests_events_nic_port_test_LDADD = $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka
tests_events_ranking_test_CFLAGS = $(TEST_CFLAGS)
tests_events_ranking_test_LDADD = $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka
tests_events_since_test_CFLAGS = $(TEST_CFLAGS)
tests_events_since_test_LDADD = $(TOOLKIT_LIBS) $(BENCH_LIBS) -lcmocka

EVENTS_SHELL_TESTS = tests/events/events_test tests/events/metrics_test \
	tests/events/sixteen_hosts_test
TESTS += $(EVENTS_SHELL_TESTS)
EXTRA_DIST += $(EVENTS_SHELL_TESTS) tests/events/common.bash tests/events/rules_test.yml
