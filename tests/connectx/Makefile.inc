# The plugin on the real libibverbs and libmlx5, over an emulated ConnectX.
EXTRA_DIST += tests/connectx/check tests/connectx/newest tests/connectx/run
CLEANFILES += tests/connectx/logs/*

connectx_nic =
connectx_programs =
# Programs that check-connectx runs once each, with no arguments.
connectx_tests =

if HAVE_CONNECTX
connectx_nic += tests/connectx/libconnectx.so
check_PROGRAMS += tests/connectx/libconnectx.so
tests_connectx_libconnectx_so_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_libconnectx_so_CFLAGS = $(SIM_LIB_CFLAGS)
tests_connectx_libconnectx_so_LINK = $(SIM_LIB_LINK)
tests_connectx_libconnectx_so_SOURCES = tests/connectx/connectx.h \
	tests/connectx/nic/clock.c tests/connectx/nic/clock.h \
	tests/connectx/nic/command.c tests/connectx/nic/command.h \
	tests/connectx/nic/control.c \
	tests/connectx/nic/cqe.c tests/connectx/nic/cqe.h \
	tests/connectx/nic/device.c \
	tests/connectx/nic/dma.c tests/connectx/nic/dma.h \
	tests/connectx/nic/engine.c tests/connectx/nic/engine.h \
	tests/connectx/nic/events.c tests/connectx/nic/events.h \
	tests/connectx/nic/fabric.c tests/connectx/nic/fabric.h \
	tests/connectx/nic/gpu.c tests/connectx/nic/gpu.h \
	tests/connectx/nic/host.c tests/connectx/nic/host.h \
	tests/connectx/nic/inspect.c tests/connectx/nic/inspect.h \
	tests/connectx/nic/netlink.c tests/connectx/nic/netlink.h \
	tests/connectx/nic/preload.c tests/connectx/nic/preload.h \
	tests/connectx/nic/qp.c \
	tests/connectx/nic/requester.c tests/connectx/nic/requester.h \
	tests/connectx/nic/resources.c \
	tests/connectx/nic/responder.c tests/connectx/nic/responder.h \
	tests/connectx/nic/sysfs.c tests/connectx/nic/sysfs.h \
	tests/connectx/nic/trap.c tests/connectx/nic/trap.h \
	tests/connectx/nic/uar.c tests/connectx/nic/uar.h \
	tests/connectx/nic/uverbs.c tests/connectx/nic/uverbs.h \
	tests/connectx/nic/wqe.c tests/connectx/nic/wqe.h

connectx_nic += tests/connectx/libcuda.so.1
check_PROGRAMS += tests/connectx/libcuda.so.1
tests_connectx_libcuda_so_1_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_libcuda_so_1_CFLAGS = $(SIM_LIB_CFLAGS)
tests_connectx_libcuda_so_1_LINK = $(SIM_LIB_LINK)
tests_connectx_libcuda_so_1_SOURCES = tests/connectx/cuda.c

connectx_programs += tests/connectx/failover_test
tests_connectx_failover_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_failover_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_connectx_failover_test_LDADD = $(HARNESS_LIBS)
tests_connectx_failover_test_SOURCES = tests/connectx/failover_test.c tests/connectx/backend.h

connectx_programs += tests/connectx/backend_test
tests_connectx_backend_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_backend_test_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_connectx_backend_test_LDADD = $(HARNESS_LIBS)
tests_connectx_backend_test_SOURCES = tests/connectx/backend_test.c

connectx_tests += tests/connectx/nic_test
check_PROGRAMS += tests/connectx/nic_test
tests_connectx_nic_test_CPPFLAGS = $(TEST_CPPFLAGS)
tests_connectx_nic_test_CFLAGS = $(TEST_CFLAGS)
tests_connectx_nic_test_LDADD = -lcmocka -libverbs -lmlx5
tests_connectx_nic_test_SOURCES = tests/connectx/nic_test.c
endif

check_PROGRAMS += $(connectx_programs)

.PHONY: connectx-nic connectx-programs check-connectx check-connectx-newest
connectx-nic: $(connectx_nic)
connectx-programs: src/abi/libnccl-net-railweave.la tests/contract/contract_test $(connectx_nic) \
	$(connectx_programs) $(connectx_tests)

check-connectx: connectx-programs
	@$(call run_bed,tests/connectx/check $(connectx_tests))

check-connectx-newest: connectx-programs
	@$(call run_bed,tests/connectx/newest $(connectx_tests))
