# The queue layer's fallbacks and guards, on libmlx5.
if HAVE_CONNECTX
connectx_tests += tests/connectx/queues/ways
check_PROGRAMS += tests/connectx/queues/ways
tests_connectx_queues_ways_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_queues_ways_CFLAGS = $(TEST_CFLAGS)
tests_connectx_queues_ways_LDADD = src/libcore.la -lcmocka
tests_connectx_queues_ways_SOURCES = tests/connectx/queues/ways.c
endif
