# SHARP, over a vendor's plugin of our own writing.
COLLNET_TESTS = tests/collnet/cache_test tests/collnet/setup_test tests/collnet/slots_test
check_PROGRAMS += $(COLLNET_TESTS)
TESTS += $(COLLNET_TESTS) tests/collnet/doctor_test
EXTRA_DIST += tests/collnet/doctor_test tests/collnet/mock.c tests/collnet/mock.h tests/collnet/nccl

tests_collnet_cache_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_collnet_cache_test_CFLAGS = $(TEST_CFLAGS)
tests_collnet_cache_test_LDADD = src/libcore.la -lcmocka
tests_collnet_setup_test_SOURCES = tests/collnet/setup_test.c tests/collnet/host.c tests/collnet/host.h
tests_collnet_setup_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_collnet_setup_test_CFLAGS = $(TEST_CFLAGS)
tests_collnet_setup_test_LDADD = $(HARNESS_LIBS)
tests_collnet_slots_test_SOURCES = tests/collnet/slots_test.c tests/collnet/host.c tests/collnet/host.h
tests_collnet_slots_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_collnet_slots_test_CFLAGS = $(TEST_CFLAGS)
tests_collnet_slots_test_LDADD = $(HARNESS_LIBS)

# One object, linked once for each set of tables. NAME:GLOB... hides the versions that match.
COLLNET_VENDORS = 'open:12' 'v6:[!6]*' 'v7:[!7]*' 'v8:[!8]*' 'v9:[!9]*' 'v10:? 1[!0]' 'v11:? 1[!1]' \
	'v12:? 1[!2]'
collnet_vendors = tests/collnet/vendors/default/libnccl-net.so
check_DATA += $(collnet_vendors)
CLEANFILES += $(collnet_vendors) tests/collnet/vendors/*.* tests/collnet/logs/*/*

$(collnet_vendors): tests/collnet/mock.c tests/collnet/mock.h include/nccl_collnet_abi.h
	$(AM_V_GEN)set -ef; out=tests/collnet/vendors; $(MKDIR_P) $(@D); \
	$(CC) $(TEST_CPPFLAGS) $(CPPFLAGS) $(TEST_CFLAGS) $(CFLAGS) -fPIC -c -o $$out/mock.o \
		$(srcdir)/tests/collnet/mock.c; \
	for vendor in $(COLLNET_VENDORS); do \
		echo "{ local: $$(printf 'ncclCollNetPlugin_v%s; ' $${vendor#*:})};" >$$out/hidden.map; \
		$(CC) $(AM_LDFLAGS) $(CFLAGS) $(LDFLAGS) -shared -Wl,--version-script=$$out/hidden.map \
			-o $$out/libnccl-net-$${vendor%:*}.so $$out/mock.o; \
	done; \
	cp $$out/libnccl-net-open.so $@

.PHONY: check-collnet
check-nccl: check-collnet
check-collnet: all-am nccl-standin $(collnet_vendors)
	@$(call run_bed,tests/collnet/nccl)
	@export RW_NCCL_RELEASE=2.32.3; $(call run_bed,tests/collnet/nccl)
