# What top and stats share. The tests link it too.
noinst_LTLIBRARIES += src/cli/watch/libwatch.la
src_cli_watch_libwatch_la_SOURCES = \
	src/cli/watch/metric.c src/cli/watch/metric.h \
	src/cli/watch/nic_port.c src/cli/watch/nic_port.h \
	src/cli/watch/nics.c src/cli/watch/nics.h \
	src/cli/watch/options.c src/cli/watch/options.h \
	src/cli/watch/own_file.c src/cli/watch/own_file.h \
	src/cli/watch/process_copy.c \
	src/cli/watch/render.h \
	src/cli/watch/render_host_metrics.c \
	src/cli/watch/render_json.c \
	src/cli/watch/render_prometheus.c \
	src/cli/watch/render_text.c \
	src/cli/watch/screen.c src/cli/watch/screen.h \
	src/cli/watch/snapshot.c src/cli/watch/snapshot.h \
	src/cli/watch/summary.c src/cli/watch/summary.h \
	src/cli/watch/table.c src/cli/watch/table.h \
	src/cli/watch/totals.c src/cli/watch/totals.h
TOOLKIT_LIBS = src/cli/watch/libwatch.la src/cli/events/libevents.la
