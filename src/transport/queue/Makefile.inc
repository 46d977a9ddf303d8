src_libcore_la_SOURCES += \
	src/transport/queue/cq.c src/transport/queue/cq.h \
	src/transport/queue/loopback.c src/transport/queue/loopback.h \
	src/transport/queue/pool.c src/transport/queue/pool.h \
	src/transport/queue/queue.h \
	src/transport/queue/verbs.h
