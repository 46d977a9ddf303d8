src_libcore_la_SOURCES += \
	src/transport/net/accept.c src/transport/net/accept.h \
	src/transport/net/arrival.c src/transport/net/arrival.h \
	src/transport/net/comm.c \
	src/transport/net/connect.c src/transport/net/connect.h \
	src/transport/net/context.c \
	src/transport/net/deliver.c src/transport/net/deliver.h \
	src/transport/net/handle.h \
	src/transport/net/host.c src/transport/net/host.h \
	src/transport/net/immediate.h \
	src/transport/net/listener.c src/transport/net/listener.h \
	src/transport/net/offer.h \
	src/transport/net/post.c src/transport/net/post.h \
	src/transport/net/recv.c src/transport/net/recv.h \
	src/transport/net/request.c src/transport/net/request.h \
	src/transport/net/send.c src/transport/net/send.h \
	src/transport/net/staging.c src/transport/net/staging.h \
	src/transport/net/transport.h \
	src/transport/net/unstick.c src/transport/net/unstick.h
