src_libcore_la_SOURCES += \
	src/transport/path/cause.h \
	src/transport/path/close.c src/transport/path/close.h \
	src/transport/path/conn.c src/transport/path/conn.h \
	src/transport/path/courier.c src/transport/path/courier.h \
	src/transport/path/dispatch.c src/transport/path/dispatch.h \
	src/transport/path/fence.c src/transport/path/fence.h \
	src/transport/path/finding.h \
	src/transport/path/handshake.c src/transport/path/handshake.h \
	src/transport/path/keys.c src/transport/path/keys.h \
	src/transport/path/landing.h \
	src/transport/path/lend.c src/transport/path/lend.h \
	src/transport/path/lifeline.c src/transport/path/lifeline.h \
	src/transport/path/loan.c src/transport/path/loan.h \
	src/transport/path/mailbox.c src/transport/path/mailbox.h \
	src/transport/path/message.c src/transport/path/message.h \
	src/transport/path/observer.c src/transport/path/observer.h \
	src/transport/path/open.c src/transport/path/open.h \
	src/transport/path/pairing.c src/transport/path/pairing.h \
	src/transport/path/path.c src/transport/path/path.h \
	src/transport/path/peer.c src/transport/path/peer.h \
	src/transport/path/ports.c src/transport/path/ports.h \
	src/transport/path/revival.c src/transport/path/revival.h \
	src/transport/path/ring.h \
	src/transport/path/running_time.c src/transport/path/running_time.h \
	src/transport/path/scheduler.c src/transport/path/scheduler.h \
	src/transport/path/shadow.c src/transport/path/shadow.h \
	src/transport/path/window.c src/transport/path/window.h
