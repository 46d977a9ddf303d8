src_libcore_la_SOURCES += \
	src/transport/accept.c \
	src/transport/admission.c \
	src/transport/candidates.c src/transport/candidates.h \
	src/transport/completion.c src/transport/completion.h \
	src/transport/conn.c src/transport/conn.h \
	src/transport/connect.c src/transport/connect.h \
	src/transport/context.c src/transport/context.h \
	src/transport/dispatch.c src/transport/dispatch.h \
	src/transport/ending.c src/transport/ending.h \
	src/transport/fence.c src/transport/fence.h \
	src/transport/flush.c src/transport/flush.h \
	src/transport/flusher.c src/transport/flusher.h \
	src/transport/grace.c src/transport/grace.h \
	src/transport/handle.h \
	src/transport/job.c \
	src/transport/lane.c src/transport/lane.h \
	src/transport/matching.c \
	src/transport/message.c src/transport/message.h \
	src/transport/mr.c src/transport/mr.h \
	src/transport/offer.h \
	src/transport/opening.h \
	src/transport/outage.c src/transport/outage.h \
	src/transport/pair.c src/transport/pair.h \
	src/transport/path.c src/transport/path.h \
	src/transport/peer.c src/transport/peer.h \
	src/transport/pool.c src/transport/pool.h \
	src/transport/ports.c src/transport/ports.h \
	src/transport/progress.c src/transport/progress.h \
	src/transport/publish.c src/transport/publish.h \
	src/transport/receiver.c src/transport/receiver.h \
	src/transport/report.c src/transport/report.h \
	src/transport/request.h \
	src/transport/route.c src/transport/route.h \
	src/transport/scheduler.c src/transport/scheduler.h \
	src/transport/sender.c src/transport/sender.h \
	src/transport/straight.c \
	src/transport/transport.h \
	src/transport/trial.c \
	src/transport/watchdog.c src/transport/watchdog.h
