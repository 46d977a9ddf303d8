src_libcore_la_SOURCES += \
	src/dl/cuda.c src/dl/cuda.h \
	src/dl/hwloc.c src/dl/hwloc.h \
	src/dl/loader.c src/dl/loader.h \
	src/dl/mlx5.c src/dl/mlx5.h \
	src/dl/nccl_release.c src/dl/nccl_release.h \
	src/dl/search.c src/dl/search.h \
	src/dl/verbs.c src/dl/verbs.h

# What only the command loads. Link it before libcore.la.
noinst_LTLIBRARIES += src/dl/libtools.la
src_dl_libtools_la_SOURCES = \
	src/dl/nccl.c src/dl/nccl.h \
	src/dl/nvml.c src/dl/nvml.h
