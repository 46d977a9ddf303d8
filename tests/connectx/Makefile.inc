# The plugin on the real libibverbs and libmlx5, over an emulated ConnectX.
EXTRA_DIST += tests/connectx/run

connectx_nic =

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
	tests/connectx/nic/fabric.c tests/connectx/nic/fabric.h \
	tests/connectx/nic/gpu.c tests/connectx/nic/gpu.h \
	tests/connectx/nic/host.c tests/connectx/nic/host.h \
	tests/connectx/nic/inspect.c tests/connectx/nic/inspect.h \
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
endif

.PHONY: connectx-nic
connectx-nic: $(connectx_nic)
