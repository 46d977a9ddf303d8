# The parts of railweave topo.
railweave_SOURCES += \
	src/cli/topo/reach.c src/cli/topo/reach.h \
	src/cli/topo/tree.c src/cli/topo/tree.h
