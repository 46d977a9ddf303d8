check_LTLIBRARIES += tests/unit/liblinkrig.la
tests_unit_liblinkrig_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_liblinkrig_la_CFLAGS = $(TEST_CFLAGS)
tests_unit_liblinkrig_la_SOURCES = tests/unit/link_rig.c tests/unit/link_rig.h

CONTROL_TESTS = tests/unit/test_interface tests/unit/test_link tests/unit/test_link_routes \
	tests/unit/test_loop tests/unit/test_wire
CONTROL_TEST_LIBS = tests/unit/liblinkrig.la src/libcore.la -lcmocka
check_PROGRAMS += $(CONTROL_TESTS)
TESTS += $(CONTROL_TESTS)

tests_unit_test_interface_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_test_interface_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_interface_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_test_link_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_test_link_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_link_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_test_link_routes_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_test_link_routes_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_link_routes_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_test_loop_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_test_loop_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_loop_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_test_wire_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_test_wire_CFLAGS = $(TEST_CFLAGS)
tests_unit_test_wire_LDADD = $(CONTROL_TEST_LIBS)
