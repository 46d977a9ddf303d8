check_LTLIBRARIES += tests/sim/librig.la
tests_sim_librig_la_SOURCES = tests/sim/rig.c tests/sim/rig.h
tests_sim_librig_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_librig_la_CFLAGS = $(TEST_CFLAGS)
tests_sim_librig_la_LIBADD = tests/support/libfabric.la -libverbs -lcmocka

SIM_TESTS = \
	tests/sim/atomic_test \
	tests/sim/clock_test \
	tests/sim/embedded_test \
	tests/sim/fault_test \
	tests/sim/firmware_test \
	tests/sim/ionic_test \
	tests/sim/landing_test \
	tests/sim/link_test \
	tests/sim/loss_test \
	tests/sim/memory_test \
	tests/sim/network_test \
	tests/sim/parser_test \
	tests/sim/process_test \
	tests/sim/rules_test \
	tests/sim/sysfs_test
check_PROGRAMS += $(SIM_TESTS)
TESTS += $(SIM_TESTS) tests/sim/command_test
EXTRA_DIST += tests/sim/command_test

tests_sim_atomic_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_atomic_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_atomic_test_LDADD = tests/sim/librig.la

tests_sim_clock_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_clock_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_clock_test_LDADD = tests/sim/librig.la

tests_sim_embedded_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_embedded_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_embedded_test_LDADD = tests/sim/librig.la

tests_sim_fault_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_fault_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_fault_test_LDADD = tests/sim/librig.la

tests_sim_firmware_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_firmware_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_firmware_test_LDADD = tests/sim/librig.la

tests_sim_ionic_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_ionic_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_ionic_test_LDADD = tests/sim/librig.la

tests_sim_landing_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_landing_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_landing_test_LDADD = tests/sim/librig.la

tests_sim_link_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_link_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_link_test_LDADD = tests/sim/librig.la

tests_sim_loss_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_loss_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_loss_test_LDADD = tests/sim/librig.la

tests_sim_memory_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_memory_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_memory_test_LDADD = tests/sim/librig.la

tests_sim_network_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_network_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_network_test_LDADD = tests/sim/librig.la -lhwloc

tests_sim_parser_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_parser_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_parser_test_LDADD = tests/sim/librig.la

tests_sim_process_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_process_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_process_test_LDADD = tests/sim/librig.la

tests_sim_rules_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_rules_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_rules_test_LDADD = tests/sim/librig.la

tests_sim_sysfs_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_sim_sysfs_test_CFLAGS = $(TEST_CFLAGS)
tests_sim_sysfs_test_LDADD = tests/sim/librig.la

clean-local: clean-sim-logs
clean-sim-logs:
	rm -rf tests/sim/logs
