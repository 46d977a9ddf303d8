src_libcore_la_SOURCES += \
	src/collnet/collnet.c src/collnet/collnet.h \
	src/collnet/devices.c src/collnet/devices.h \
	src/collnet/library.c src/collnet/library.h \
	src/collnet/vendor.c src/collnet/vendor.h
