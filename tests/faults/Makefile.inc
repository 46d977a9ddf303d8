check_PROGRAMS += tests/faults/faults
tests_faults_faults_CPPFLAGS = $(TEST_CPPFLAGS)
tests_faults_faults_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_faults_faults_LDADD = $(HARNESS_LIBS)
tests_faults_faults_SOURCES = \
	tests/faults/borrow.c tests/faults/errors.c tests/faults/failover.c tests/faults/faults.h \
	tests/faults/feed.c tests/faults/flaps.c tests/faults/longevity.c tests/faults/main.c \
	tests/faults/moments.c tests/faults/peers.c tests/faults/reach.c tests/faults/reports.c \
	tests/faults/sockets.c

TESTS += tests/faults/faults

check_PROGRAMS += tests/faults/injection
tests_faults_injection_CPPFLAGS = $(TEST_CPPFLAGS)
tests_faults_injection_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_faults_injection_LDADD = $(HARNESS_LIBS)
tests_faults_injection_SOURCES = tests/faults/injection.c tests/faults/ration.c tests/faults/ration.h

TESTS += tests/faults/injection
