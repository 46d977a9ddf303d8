src_libcore_la_SOURCES += \
	src/transport/net/accept.c \
	src/transport/path/admission.c \
	src/transport/recovery/candidates.c src/transport/recovery/candidates.h \
	src/transport/queue/completion.c src/transport/queue/completion.h \
	src/transport/path/conn.c src/transport/path/conn.h \
	src/transport/net/connect.c src/transport/net/connect.h \
	src/transport/net/context.c src/transport/net/context.h \
	src/transport/path/dispatch.c src/transport/path/dispatch.h \
	src/transport/path/ending.c src/transport/path/ending.h \
	src/transport/path/fence.c src/transport/path/fence.h \
	src/transport/net/deliver.c src/transport/net/deliver.h \
	src/transport/queue/loopback.c src/transport/queue/loopback.h \
	src/transport/recovery/grace.c src/transport/recovery/grace.h \
	src/transport/net/handle.h \
	src/transport/path/job.c \
	src/transport/path/keys.c src/transport/path/keys.h \
	src/transport/net/matching.c \
	src/transport/path/message.c src/transport/path/message.h \
	src/transport/net/mr.c src/transport/net/mr.h \
	src/transport/net/offer.h \
	src/transport/path/opening.h \
	src/transport/recovery/health.c src/transport/recovery/health.h \
	src/transport/recovery/port_pair.c src/transport/recovery/port_pair.h \
	src/transport/path/path.c src/transport/path/path.h \
	src/transport/path/peer.c src/transport/path/peer.h \
	src/transport/queue/pool.c src/transport/queue/pool.h \
	src/transport/path/ports.c src/transport/path/ports.h \
	src/transport/net/progress.c src/transport/net/progress.h \
	src/transport/recovery/publish.c src/transport/recovery/publish.h \
	src/transport/net/receiver.c src/transport/net/receiver.h \
	src/transport/recovery/report.c src/transport/recovery/report.h \
	src/transport/net/request.h \
	src/transport/recovery/planner.c src/transport/recovery/planner.h \
	src/transport/path/scheduler.c src/transport/path/scheduler.h \
	src/transport/net/sender.c src/transport/net/sender.h \
	src/transport/net/straight.c \
	src/transport/net/transport.h \
	src/transport/path/trial.c \
	src/transport/recovery/watchdog.c src/transport/recovery/watchdog.h
