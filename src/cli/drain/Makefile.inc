# The parts of railweave drain. The tests link them too.
noinst_LTLIBRARIES += src/cli/drain/libdrain.la
src_cli_drain_libdrain_la_SOURCES = \
	src/cli/drain/plugin_processes.c src/cli/drain/plugin_processes.h \
	src/cli/drain/verdict.c src/cli/drain/verdict.h \
	src/cli/drain/verdict_report.c src/cli/drain/verdict_report.h
