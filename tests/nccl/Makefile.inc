# Real NCCL over the plugin: on the CUDA stand-in (check-nccl) and on a GPU (check-gpu).
EXTRA_DIST += tests/nccl/fabrics tests/nccl/failover tests/nccl/job.bash tests/nccl/nvlink.xml \
	tests/nccl/on-gpu tests/nccl/one-sided tests/nccl/orders.bash tests/nccl/releases \
	tests/nccl/scenarios tests/nccl/standin/dump_layout.py tests/nccl/standin/layout-2.32.6.txt \
	tests/nccl/with-standin

NCCL_CPPFLAGS = $(TEST_CPPFLAGS) -isystem $(CUDA_INCLUDEDIR) -isystem $(NCCL_INCLUDEDIR)
# These are loaded into programs of every kind, so they are never sanitized.
STANDIN_CFLAGS = -std=gnu11 -Wall -Wextra -Wconversion -Wshadow -Wno-unused-parameter $(WERROR) \
	-fvisibility=hidden
STANDIN_LDFLAGS = -rpath /nowhere -Wl,-Bsymbolic

gpu_tests =
nccl_ranks =
nccl_standin =
nccl_observers =

if HAVE_NCCL
nccl_ranks += tests/nccl/nccl-ranks tests/nccl/paths
check_PROGRAMS += tests/nccl/nccl-ranks
check_DATA += tests/nccl/paths
tests_nccl_nccl_ranks_SOURCES = tests/nccl/ranks/children.c tests/nccl/ranks/main.c \
	tests/nccl/ranks/one_sided.c tests/nccl/ranks/operations.c tests/nccl/ranks/operations.h \
	tests/nccl/ranks/rank.c tests/nccl/ranks/rank.h tests/nccl/ranks/steps.c
tests_nccl_nccl_ranks_CPPFLAGS = $(NCCL_CPPFLAGS)
tests_nccl_nccl_ranks_LDADD = -L$(NCCL_LIBDIR) -l:libnccl.so.2 -L$(CUDA_LIBDIR) -lcudart

gpu_tests += tests/nccl/gpu_pointer_test
check_PROGRAMS += $(gpu_tests)
tests_nccl_gpu_pointer_test_CPPFLAGS = $(NCCL_CPPFLAGS)
tests_nccl_gpu_pointer_test_CFLAGS = $(TEST_CFLAGS)
tests_nccl_gpu_pointer_test_LDADD = src/libcore.la -lcmocka -L$(CUDA_LIBDIR) -lcudart
endif

if HAVE_CUDA_STANDIN
nccl_standin += tests/nccl/libcuda-standin.la tests/nccl/libnvidia-ml.la tests/nccl/paths
check_LTLIBRARIES += tests/nccl/libcuda-standin.la tests/nccl/libnvidia-ml.la $(nccl_observers)
tests_nccl_libcuda_standin_la_SOURCES = \
	tests/nccl/standin/api_guard.c \
	tests/nccl/standin/cuda_device.c \
	tests/nccl/standin/cuda_driver.c \
	tests/nccl/standin/cuda_memory.c \
	tests/nccl/standin/cuda_streams.c \
	tests/nccl/standin/cuda_virtual_memory.c \
	tests/nccl/standin/device_memory.c tests/nccl/standin/device_memory.h \
	tests/nccl/standin/fifo.c tests/nccl/standin/fifo.h \
	tests/nccl/standin/function.c tests/nccl/standin/function.h \
	tests/nccl/standin/gpu.h \
	tests/nccl/standin/kernel.c tests/nccl/standin/kernel.h \
	tests/nccl/standin/layout.c tests/nccl/standin/layout.h \
	tests/nccl/standin/lines.c tests/nccl/standin/lines.h \
	tests/nccl/standin/redirect.c \
	tests/nccl/standin/ring.c tests/nccl/standin/ring.h \
	tests/nccl/standin/runtime.h \
	tests/nccl/standin/standin.c tests/nccl/standin/standin.h \
	tests/nccl/standin/stream_memory.c \
	tests/nccl/standin/symbols.c tests/nccl/standin/symbols.h \
	tests/nccl/standin/work_batches.c \
	tests/nccl/standin/work_chains.c
tests_nccl_libcuda_standin_la_CPPFLAGS = $(NCCL_CPPFLAGS)
tests_nccl_libcuda_standin_la_CFLAGS = $(STANDIN_CFLAGS)
tests_nccl_libcuda_standin_la_LDFLAGS = $(STANDIN_LDFLAGS) -avoid-version
tests_nccl_libcuda_standin_la_LIBADD = -lelf

tests_nccl_libnvidia_ml_la_SOURCES = tests/nccl/standin/nvml.c
tests_nccl_libnvidia_ml_la_CPPFLAGS = $(NCCL_CPPFLAGS)
tests_nccl_libnvidia_ml_la_CFLAGS = $(STANDIN_CFLAGS)
tests_nccl_libnvidia_ml_la_LDFLAGS = $(STANDIN_LDFLAGS) -version-number 1

nccl_observers += tests/nccl/libnccl-net-tap.la tests/nccl/libnccl-profiler-counter.la
tests_nccl_libnccl_net_tap_la_SOURCES = tests/nccl/observers/tap.c
tests_nccl_libnccl_net_tap_la_CFLAGS = $(TEST_CFLAGS)
tests_nccl_libnccl_net_tap_la_LDFLAGS = $(AM_LDFLAGS) -rpath /nowhere -avoid-version
tests_nccl_libnccl_profiler_counter_la_SOURCES = tests/nccl/observers/profiler.c
tests_nccl_libnccl_profiler_counter_la_CFLAGS = $(TEST_CFLAGS)
tests_nccl_libnccl_profiler_counter_la_LDFLAGS = $(AM_LDFLAGS) -rpath /nowhere -avoid-version
endif

# What configure found, for the scripts, and the stand-in under the CUDA runtime's name.
tests/nccl/paths: Makefile
	$(AM_V_GEN)$(MKDIR_P) tests/nccl/cudart && \
	ln -sf ../.libs/libcuda-standin.so tests/nccl/cudart/libcudart.so.13 && \
	echo "CUDA_LIBDIR='$(CUDA_LIBDIR)' NCCL_LIBDIR='$(NCCL_LIBDIR)'" >$@

CLEANFILES += tests/nccl/paths tests/nccl/cudart/* tests/nccl/layouts/* tests/nccl/logs/*/*

# Runs a bed's script. A bed that says it was skipped does not fail the target.
run_bed = $(AM_TESTS_ENVIRONMENT) $(top_srcdir)/$(1) || test $$? = 77

.PHONY: nccl-standin nccl-observers check-nccl check-nccl-failover check-nccl-releases check-gpu
nccl-standin: $(nccl_standin) $(nccl_ranks)
nccl-observers: $(nccl_observers)

check-nccl: all-am nccl-standin nccl-observers
	@$(call run_bed,tests/nccl/scenarios sim)
	@$(call run_bed,tests/nccl/failover)
	@$(call run_bed,tests/nccl/on-gpu --standin)
	@$(call run_bed,tests/nccl/one-sided)

check-nccl-failover: all-am nccl-standin
	@$(call run_bed,tests/nccl/releases --failover 2.22.3 2.32.3)

check-nccl-releases: all-am nccl-standin nccl-observers
	@$(call run_bed,tests/nccl/releases)

check-gpu: all-am $(nccl_ranks) $(gpu_tests)
	@$(call run_bed,tests/nccl/on-gpu)
