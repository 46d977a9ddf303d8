# Unit tests of src/base, src/dl, src/device and src/memory.
check_LTLIBRARIES += tests/unit/libunit.la
tests_unit_libunit_la_SOURCES = tests/unit/unit.c tests/unit/unit.h
tests_unit_libunit_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_libunit_la_CFLAGS = $(TEST_CFLAGS)
UNIT_LIBS = tests/unit/libunit.la src/libcore.la -lcmocka -lm

platform_tests = tests/unit/advice_test \
	tests/unit/cuda_declarations_test tests/unit/loader_test tests/unit/pointer_test \
	tests/unit/port_test tests/unit/region_test tests/unit/settings_test tests/unit/spin_test
check_PROGRAMS += $(platform_tests) tests/unit/settings_page
TESTS += $(platform_tests) tests/unit/settings_page_test
EXTRA_DIST += tests/unit/settings_page_test

tests_unit_settings_page_LDADD = src/libcore.la

.PHONY: update-settings-page
update-settings-page: tests/unit/settings_page
	$(AM_TESTS_ENVIRONMENT) $(srcdir)/tests/unit/settings_page_test --update

tests_unit_cuda_declarations_test_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_INCLUDEDIR:%=-isystem %) \
	$(CUDA_LIBDIR:%=-DCUDART_PATH='"%/libcudart.so"')
tests_unit_cuda_declarations_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_cuda_declarations_test_LDADD = $(UNIT_LIBS)

tests_unit_advice_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_advice_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_advice_test_LDADD = $(UNIT_LIBS)

tests_unit_loader_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_loader_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_loader_test_LDADD = $(UNIT_LIBS)

tests_unit_pointer_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_pointer_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_pointer_test_LDADD = $(UNIT_LIBS)

tests_unit_region_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_region_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_region_test_LDADD = $(UNIT_LIBS)

tests_unit_settings_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_settings_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_settings_test_LDADD = $(UNIT_LIBS)

tests_unit_spin_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_spin_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_spin_test_LDADD = $(UNIT_LIBS)

tests_unit_port_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_port_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_port_test_LDADD = tests/support/libfabric.la $(UNIT_LIBS)

# Unit tests of src/control.
check_LTLIBRARIES += tests/unit/liblinkrig.la
tests_unit_liblinkrig_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_liblinkrig_la_CFLAGS = $(TEST_CFLAGS)
tests_unit_liblinkrig_la_SOURCES = tests/unit/link_rig.c tests/unit/link_rig.h

CONTROL_TESTS = tests/unit/interface_test tests/unit/link_test tests/unit/link_routes_test \
	tests/unit/loop_test tests/unit/outbox_test tests/unit/wire_test
CONTROL_TEST_LIBS = tests/unit/liblinkrig.la src/libcore.la -lcmocka
check_PROGRAMS += $(CONTROL_TESTS)
TESTS += $(CONTROL_TESTS)

tests_unit_interface_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_interface_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_interface_test_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_link_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_link_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_link_test_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_link_routes_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_link_routes_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_link_routes_test_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_loop_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_loop_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_loop_test_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=pthread_detach
tests_unit_loop_test_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_outbox_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_outbox_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_outbox_test_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=malloc
tests_unit_outbox_test_LDADD = $(CONTROL_TEST_LIBS)

tests_unit_wire_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_wire_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_wire_test_LDADD = $(CONTROL_TEST_LIBS)

# Unit tests of src/transport.
transport_tests = tests/unit/offer_test tests/unit/scheduler_test
check_PROGRAMS += $(transport_tests)
TESTS += $(transport_tests)

tests_unit_offer_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_offer_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_offer_test_LDADD = $(UNIT_LIBS)

tests_unit_scheduler_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_scheduler_test_CFLAGS = $(TEST_CFLAGS)
tests_unit_scheduler_test_LDADD = $(UNIT_LIBS)
