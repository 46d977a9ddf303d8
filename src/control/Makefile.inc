src_libcore_la_SOURCES += \
	src/control/delivery.c src/control/delivery.h \
	src/control/descriptors.c src/control/descriptors.h \
	src/control/dial.c src/control/dial.h \
	src/control/drains.c src/control/drains.h \
	src/control/endpoint.c src/control/endpoint.h \
	src/control/frame.c src/control/frame.h \
	src/control/interface.c src/control/interface.h \
	src/control/link.c src/control/link.h \
	src/control/link_state.c src/control/link_state.h \
	src/control/listener.c src/control/listener.h \
	src/control/loop.c src/control/loop.h src/control/loop_internal.h \
	src/control/nic_watch.c src/control/nic_watch.h \
	src/control/recorder.c src/control/recorder.h \
	src/control/outbox.c src/control/outbox.h \
	src/control/service.c \
	src/control/stream.c src/control/stream.h \
	src/control/thread.c src/control/thread.h \
	src/control/timer_heap.c src/control/timer_heap.h \
	src/control/wire.c src/control/wire.h \
	src/control/workers.c src/control/workers.h
