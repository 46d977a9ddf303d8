# The parts of railweave topo.
railweave_SOURCES += \
	src/cli/topo/distance.c src/cli/topo/distance.h \
	src/cli/topo/nccl_file.c src/cli/topo/nccl_file.h \
	src/cli/topo/reach.c src/cli/topo/reach.h \
	src/cli/topo/tree.c src/cli/topo/tree.h \
	src/cli/topo/unwired.c src/cli/topo/unwired.h
railweave_LDADD += -lexpat
