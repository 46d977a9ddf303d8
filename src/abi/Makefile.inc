lib_LTLIBRARIES += src/abi/libnccl-net-railweave.la
src_abi_libnccl_net_railweave_la_SOURCES = \
	src/abi/collnet.c src/abi/common.c src/abi/common.h \
	src/abi/v6.c src/abi/v7.c src/abi/v8.c src/abi/v9.c \
	src/abi/v10.c src/abi/v11.c src/abi/v12.c
src_abi_libnccl_net_railweave_la_LIBADD = src/libcore.la

# NCCL closes and reopens its plugin, sometimes without a new init, so it must never be unloaded.
src_abi_libnccl_net_railweave_la_LDFLAGS = $(AM_LDFLAGS) -avoid-version -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/src/abi/exports.map
EXTRA_DIST += src/abi/exports.map
