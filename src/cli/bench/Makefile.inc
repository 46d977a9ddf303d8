# railweave bench. The benchmarks and the tests link parts of it too.
noinst_LTLIBRARIES += src/cli/bench/libbench.la
src_cli_bench_libbench_la_SOURCES = \
	src/cli/bench/allpairs/allpairs.c src/cli/bench/allpairs/allpairs.h \
	src/cli/bench/allpairs/fleet.c src/cli/bench/allpairs/fleet.h \
	src/cli/bench/allpairs/judge.c src/cli/bench/allpairs/judge.h \
	src/cli/bench/allpairs/judge_pairs.c \
	src/cli/bench/allpairs/judge_rates.c \
	src/cli/bench/allpairs/judge_reach.c \
	src/cli/bench/allpairs/networks.c src/cli/bench/allpairs/networks.h \
	src/cli/bench/allpairs/norms.c src/cli/bench/allpairs/norms.h \
	src/cli/bench/allpairs/plan.c src/cli/bench/allpairs/plan.h \
	src/cli/bench/allpairs/plan_survey.c \
	src/cli/bench/allpairs/plan_suspects.c \
	src/cli/bench/probe.c src/cli/bench/probe.h \
	src/cli/bench/allpairs/rails.c \
	src/cli/bench/allpairs/report.c src/cli/bench/allpairs/report.h \
	src/cli/bench/allpairs/report_text.c \
	src/cli/bench/allpairs/round.c src/cli/bench/allpairs/round.h \
	src/cli/bench/allpairs/stages.h \
	src/cli/bench/allpairs/survey.c src/cli/bench/allpairs/survey.h \
	src/cli/bench/allpairs/verdicts.h \
	src/cli/bench/warnings.c src/cli/bench/warnings.h \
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
	src/cli/bench/meeting.c src/cli/bench/meeting.h \
	src/cli/bench/options.c src/cli/bench/options.h \
	src/cli/bench/pairs.c \
	src/cli/bench/pattern.c src/cli/bench/pattern.h \
	src/cli/bench/port_name.c src/cli/bench/port_name.h \
	src/cli/bench/sweep.c src/cli/bench/sweep.h \
	src/cli/bench/table.c src/cli/bench/table.h \
	src/cli/bench/team.c src/cli/bench/team.h \
	src/cli/bench/team_form.c \
	src/cli/bench/traffic.c src/cli/bench/traffic.h \
	src/cli/bench/transport.c src/cli/bench/transport.h \
	src/cli/bench/workload.h
BENCH_LIBS = src/cli/bench/libbench.la src/cli/libnet.la src/cli/libcli.la src/dl/libtools.la \
	src/libcore.la
