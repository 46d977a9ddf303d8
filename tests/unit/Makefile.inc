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
