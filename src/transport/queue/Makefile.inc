src_libcore_la_SOURCES += \
	src/transport/queue/cq.c src/transport/queue/cq.h \
	src/transport/queue/direct.c src/transport/queue/direct.h \
	src/transport/queue/direct_open.c src/transport/queue/direct_open.h \
	src/transport/queue/extended.c src/transport/queue/extended.h \
	src/transport/queue/loopback.c src/transport/queue/loopback.h \
	src/transport/queue/plain.h \
	src/transport/queue/pool.c src/transport/queue/pool.h \
	src/transport/queue/queue.h \
	src/transport/queue/verbs.h
