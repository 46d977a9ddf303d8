src_libcore_la_SOURCES += \
	src/transport/recovery/addresses.c src/transport/recovery/addresses.h \
	src/transport/recovery/candidates.c src/transport/recovery/candidates.h \
	src/transport/recovery/drain.c src/transport/recovery/drain.h \
	src/transport/recovery/entries.c src/transport/recovery/entries.h \
	src/transport/recovery/grace.c src/transport/recovery/grace.h \
	src/transport/recovery/health.c src/transport/recovery/health.h \
	src/transport/recovery/loss.c src/transport/recovery/loss.h \
	src/transport/recovery/lossy.c src/transport/recovery/lossy.h \
	src/transport/recovery/notes.h \
	src/transport/recovery/planner.c src/transport/recovery/planner.h \
	src/transport/recovery/port_pair.c src/transport/recovery/port_pair.h \
	src/transport/recovery/publish.c src/transport/recovery/publish.h \
	src/transport/recovery/rail.c src/transport/recovery/rail.h \
	src/transport/recovery/record.c src/transport/recovery/record.h \
	src/transport/recovery/recovery.c src/transport/recovery/recovery.h \
	src/transport/recovery/report.c src/transport/recovery/report.h \
	src/transport/recovery/slowness.c src/transport/recovery/slowness.h \
	src/transport/recovery/spares.c src/transport/recovery/spares.h \
	src/transport/recovery/summary.c src/transport/recovery/summary.h \
	src/transport/recovery/timing.h \
	src/transport/recovery/unreached.c src/transport/recovery/unreached.h \
	src/transport/recovery/watchdog.c src/transport/recovery/watchdog.h
