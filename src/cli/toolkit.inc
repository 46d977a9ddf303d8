# The counters, and doctor, topo, top and stats.
src_libcore_la_SOURCES += src/base/counters.c src/base/counters.h src/base/counters_format.h

# The tests link this too.
noinst_LTLIBRARIES += src/cli/watch/libwatch.la
src_cli_watch_libwatch_la_SOURCES = \
	src/cli/watch/options.c src/cli/watch/options.h \
	src/cli/watch/process_copy.c \
	src/cli/watch/render.h \
	src/cli/watch/render_json.c \
	src/cli/watch/render_prometheus.c \
	src/cli/watch/render_text.c \
	src/cli/watch/screen.c src/cli/watch/screen.h \
	src/cli/watch/snapshot.c src/cli/watch/snapshot.h \
	src/cli/watch/summary.c src/cli/watch/summary.h \
	src/cli/watch/table.c src/cli/watch/table.h

TOOLKIT_LIBS = src/cli/watch/libwatch.la

railweave_SOURCES += \
	src/cli/cmd_doctor.c \
	src/cli/cmd_stats.c \
	src/cli/cmd_top.c \
	src/cli/cmd_topo.c \
	src/cli/doctor/check.c src/cli/doctor/check.h \
	src/cli/doctor/gpus.c \
	src/cli/doctor/limits.c \
	src/cli/doctor/loopback.c \
	src/cli/doctor/nccl.c \
	src/cli/doctor/pcie.c src/cli/doctor/pcie.h \
	src/cli/doctor/plugin.c \
	src/cli/doctor/port_facts.c src/cli/doctor/port_facts.h \
	src/cli/doctor/ports.c \
	src/cli/doctor/settings.c \
	src/cli/inventory.c src/cli/inventory.h \
	src/cli/nccl_conf.c src/cli/nccl_conf.h \
	src/cli/topo/reach.c src/cli/topo/reach.h \
	src/cli/topo/tree.c src/cli/topo/tree.h
