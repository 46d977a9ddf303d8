SIM_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter

SIM_SPEC_SOURCES = \
	src/sim/common.h \
	src/sim/spec/complete.c \
	src/sim/spec/lookup.c \
	src/sim/spec/parse.c src/sim/spec/parser.h src/sim/spec/spec.h \
	src/sim/spec/parse_fault.c \
	src/sim/spec/parse_host.c \
	src/sim/spec/parse_network.c \
	src/sim/spec/words.c src/sim/spec/words.h

SIM_ENGINE_SOURCES = $(SIM_SPEC_SOURCES) \
	src/sim/clock_page.h src/sim/protocol.h src/sim/sim_api.h src/sim/unmap_log.h \
	src/sim/engine/command_queue.c \
	src/sim/engine/completion.c \
	src/sim/engine/engine.c src/sim/engine/engine.h src/sim/engine/model.h \
	src/sim/engine/fault.c \
	src/sim/engine/gpu_writes.c \
	src/sim/engine/inspect.c \
	src/sim/engine/memory.c \
	src/sim/engine/objects.c src/sim/engine/table.h \
	src/sim/engine/placement.c \
	src/sim/engine/nic_counters.c \
	src/sim/engine/port.c \
	src/sim/engine/queue_pair.c \
	src/sim/engine/requester.c \
	src/sim/engine/responder.c \
	src/sim/engine/route.c \
	src/sim/engine/timer.c src/sim/engine/timer.h \
	src/sim/engine/wire.c \
	src/sim/host/channel.c src/sim/host/channel.h \
	src/sim/sysfs/hwloc.c src/sim/sysfs/tree.h \
	src/sim/sysfs/sysfs.c src/sim/sysfs/sysfs.h

# Starts and serves fabrics, for the command and the tests.
noinst_LTLIBRARIES += src/sim/libhost.la
src_sim_libhost_la_CFLAGS = $(SIM_CFLAGS)
src_sim_libhost_la_SOURCES = $(SIM_ENGINE_SOURCES) \
	src/sim/host/launch.c src/sim/host/launch.h \
	src/sim/host/server.c src/sim/host/server.h

# The stand-in libraries bear other libraries' names, and lie in the build folder as they do when
# installed, so they are linked without libtool. They load into any program, so no sanitizer does.
SIM_LIB_CFLAGS = $(SIM_CFLAGS) -fno-sanitize=all -fPIC -ftls-model=initial-exec
SIM_LIB_LINK = $(CCLD) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -Wl,-soname,$(@F) -o $@
SIM_LIB_RPATH = -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../lib'
SIM_LIBS = $(simlib_PROGRAMS) $(simcuda_PROGRAMS) $(simmlx5_PROGRAMS) $(SIM_SYMLINKS) sim/fabrics

simlibdir = $(privatedir)/sim/lib
simlib_PROGRAMS = sim/lib/libibverbs.so.1 sim/lib/librailweave-sim.so
simcudadir = $(privatedir)/sim/cuda
simcuda_PROGRAMS = sim/cuda/libcuda.so.1 sim/cuda/libcudart.so.13
simmlx5dir = $(privatedir)/sim/mlx5
simmlx5_PROGRAMS = sim/mlx5/libmlx5.so.1

sim_lib_libibverbs_so_1_CFLAGS = $(SIM_LIB_CFLAGS)
sim_lib_libibverbs_so_1_LINK = $(SIM_LIB_LINK) -Wl,--version-script=$(srcdir)/src/sim/verbs/libibverbs.map
EXTRA_sim_lib_libibverbs_so_1_DEPENDENCIES = src/sim/verbs/libibverbs.map
sim_lib_libibverbs_so_1_SOURCES = $(SIM_ENGINE_SOURCES) \
	src/sim/lock.h src/sim/unseen.h \
	src/sim/verbs/api.c \
	src/sim/verbs/call.c \
	src/sim/verbs/data_path.c \
	src/sim/verbs/device.c \
	src/sim/verbs/driver.h src/sim/verbs/private.h \
	src/sim/verbs/gpu.c \
	src/sim/verbs/ionic.c \
	src/sim/verbs/names.c \
	src/sim/verbs/optional.c \
	src/sim/verbs/query.c \
	src/sim/verbs/queue.c \
	src/sim/verbs/region.c \
	src/sim/verbs/resource.c \
	src/sim/verbs/session.c \
	src/sim/verbs/unsupported.c

sim_lib_librailweave_sim_so_CFLAGS = $(SIM_LIB_CFLAGS)
sim_lib_librailweave_sim_so_LINK = $(SIM_LIB_LINK)
sim_lib_librailweave_sim_so_SOURCES = \
	src/sim/preload/clock.c \
	src/sim/preload/internal.h src/sim/preload/preload.h \
	src/sim/preload/paths.c \
	src/sim/preload/unmap.c \
	src/sim/preload/virtual_clock.c

sim_cuda_libcuda_so_1_CFLAGS = $(SIM_LIB_CFLAGS)
sim_cuda_libcuda_so_1_LINK = $(SIM_LIB_LINK) $(SIM_LIB_RPATH)
sim_cuda_libcuda_so_1_LDADD = sim/lib/libibverbs.so.1
sim_cuda_libcuda_so_1_SOURCES = src/sim/extras/cuda_driver.c src/sim/extras/cuda.h

sim_cuda_libcudart_so_13_CFLAGS = $(SIM_LIB_CFLAGS)
sim_cuda_libcudart_so_13_LINK = $(SIM_LIB_LINK) $(SIM_LIB_RPATH)
sim_cuda_libcudart_so_13_LDADD = sim/cuda/libcuda.so.1 sim/lib/libibverbs.so.1
sim_cuda_libcudart_so_13_SOURCES = src/sim/extras/cuda_runtime.c

sim_mlx5_libmlx5_so_1_CFLAGS = $(SIM_LIB_CFLAGS)
sim_mlx5_libmlx5_so_1_LINK = $(SIM_LIB_LINK) $(SIM_LIB_RPATH) \
	-Wl,--version-script=$(srcdir)/src/sim/extras/libmlx5.map
sim_mlx5_libmlx5_so_1_LDADD = sim/lib/libibverbs.so.1
sim_mlx5_libmlx5_so_1_SOURCES = src/sim/extras/mlx5.c

# NCCL tries the unversioned names first, and would find the real libraries under them.
SIM_SYMLINKS = sim/lib/libibverbs.so sim/mlx5/libmlx5.so
CLEANFILES += $(SIM_SYMLINKS) sim/fabrics
EXTRA_DIST += src/sim/verbs/libibverbs.map src/sim/extras/libmlx5.map

sim/lib/libibverbs.so: sim/lib/libibverbs.so.1
sim/mlx5/libmlx5.so: sim/mlx5/libmlx5.so.1
$(SIM_SYMLINKS):
	$(AM_V_GEN)rm -f $@ && $(LN_S) $(@F).1 $@

sim/fabrics:
	$(AM_V_GEN)$(MKDIR_P) sim && rm -f $@ && $(LN_S) '$(abs_top_srcdir)/src/sim/fabrics' $@

# Everything that "railweave sim" needs beside the command.
standins: $(SIM_LIBS)
all-local: standins

install-standin-links:
	$(MKDIR_P) '$(DESTDIR)$(simlibdir)' '$(DESTDIR)$(simmlx5dir)'
	for link in $(SIM_SYMLINKS); do \
		rm -f '$(DESTDIR)$(privatedir)'/$$link && \
		$(LN_S) $${link##*/}.1 '$(DESTDIR)$(privatedir)'/$$link || exit; \
	done
uninstall-standin-links:
	for link in $(SIM_SYMLINKS); do rm -f '$(DESTDIR)$(privatedir)'/$$link; done
install-data-local: install-standin-links
uninstall-local: uninstall-standin-links

fabricsdir = $(pkgdatadir)/fabrics
dist_fabrics_DATA = \
	src/sim/fabrics/gpu.fabric \
	src/sim/fabrics/hgx.fabric \
	src/sim/fabrics/hostile.fabric \
	src/sim/fabrics/infiniband.fabric \
	src/sim/fabrics/leaf-spine.fabric \
	src/sim/fabrics/rails.fabric \
	src/sim/fabrics/roce.fabric \
	src/sim/fabrics/triangle.fabric \
	src/sim/fabrics/uneven.fabric
