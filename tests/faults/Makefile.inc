check_PROGRAMS += tests/faults/faults_test
tests_faults_faults_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_faults_faults_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_faults_faults_test_LDADD = $(HARNESS_LIBS)
tests_faults_faults_test_SOURCES = \
	tests/faults/borrow.c tests/faults/errors.c tests/faults/failover.c tests/faults/faults.h \
	tests/faults/feed.c tests/faults/flaps.c tests/faults/longevity.c tests/faults/main.c \
	tests/faults/moments.c tests/faults/peers.c tests/faults/reach.c tests/faults/reports.c \
	tests/faults/sockets.c

TESTS += tests/faults/faults_test

check_PROGRAMS += tests/faults/injection_test
tests_faults_injection_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_faults_injection_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_faults_injection_test_LDADD = $(HARNESS_LIBS)
tests_faults_injection_test_SOURCES = tests/faults/injection_test.c \
	tests/faults/ration.c tests/faults/ration.h

TESTS += tests/faults/injection_test
