# railweave bench. The benchmarks and the tests link parts of it too.
noinst_LTLIBRARIES += src/cli/bench/libbench.la
src_cli_bench_libbench_la_SOURCES = \
	src/cli/bench/allpairs.c src/cli/bench/allpairs.h \
	src/cli/bench/allreduce.c \
	src/cli/bench/bench.c src/cli/bench/bench.h \
	src/cli/bench/buffer.c src/cli/bench/buffer.h \
	src/cli/bench/collectives.c \
	src/cli/bench/communicator.c src/cli/bench/communicator.h \
	src/cli/bench/duplex.c src/cli/bench/duplex.h \
	src/cli/bench/failure.c src/cli/bench/failure.h \
	src/cli/bench/flow.c src/cli/bench/flow.h \
	src/cli/bench/gpu.c src/cli/bench/gpu.h \
	src/cli/bench/gpu_route.c src/cli/bench/gpu_route.h \
	src/cli/bench/launch.c src/cli/bench/launch.h \
	src/cli/bench/matrix.c src/cli/bench/matrix.h \
	src/cli/bench/matrix_report.c src/cli/bench/matrix_report.h \
	src/cli/bench/meeting.c src/cli/bench/meeting.h \
	src/cli/bench/options.c src/cli/bench/options.h \
	src/cli/bench/pairs.c \
	src/cli/bench/pattern.c src/cli/bench/pattern.h \
	src/cli/bench/probe.c src/cli/bench/probe.h \
	src/cli/bench/survey.c src/cli/bench/survey.h \
	src/cli/bench/sweep.c src/cli/bench/sweep.h \
	src/cli/bench/table.c src/cli/bench/table.h \
	src/cli/bench/team.c src/cli/bench/team.h \
	src/cli/bench/team_form.c \
	src/cli/bench/traffic.c src/cli/bench/traffic.h \
	src/cli/bench/transport.c src/cli/bench/transport.h \
	src/cli/bench/warnings.c src/cli/bench/warnings.h \
	src/cli/bench/workload.h
BENCH_LIBS = src/cli/bench/libbench.la src/cli/libnet.la src/cli/libcli.la src/dl/libtools.la \
	src/libcore.la
