# The reader of the record, for events and for stats --prometheus.
noinst_LTLIBRARIES += src/cli/events/libevents.la
src_cli_events_libevents_la_LIBADD = -lcjson
src_cli_events_libevents_la_SOURCES = \
	src/cli/events/array.h \
	src/cli/events/blame.c src/cli/events/blame.h \
	src/cli/events/event.c src/cli/events/event.h \
	src/cli/events/faults.c src/cli/events/faults.h \
	src/cli/events/hash.c src/cli/events/hash.h \
	src/cli/events/lines.c src/cli/events/lines.h \
	src/cli/events/merge.c src/cli/events/merge.h \
	src/cli/events/peers.c src/cli/events/peers.h \
	src/cli/events/ranking.c src/cli/events/ranking.h \
	src/cli/events/report.h \
	src/cli/events/report_json.c \
	src/cli/events/report_text.c \
	src/cli/events/since.c src/cli/events/since.h \
	src/cli/events/sources.c src/cli/events/sources.h
