src_libcore_la_SOURCES += \
	src/memory/dmabuf.c src/memory/dmabuf.h \
	src/memory/pointer.c src/memory/pointer.h \
	src/memory/range_tree.c src/memory/range_tree.h \
	src/memory/region.c src/memory/region.h \
	src/memory/registration.c src/memory/registration.h \
	src/memory/slab.c src/memory/slab.h
