# The measurements in docs/performance.md and docs/contributing/benchmarks.md.
check_PROGRAMS += benchmarks/measure
benchmarks_measure_CPPFLAGS = $(TEST_CPPFLAGS)
benchmarks_measure_LDADD = $(BENCH_LIBS)
benchmarks_measure_SOURCES = \
	benchmarks/connections.c \
	benchmarks/exchange.c benchmarks/exchange.h \
	benchmarks/fanout.c \
	benchmarks/greeting.c benchmarks/greeting.h \
	benchmarks/instructions.c \
	benchmarks/measure.c \
	benchmarks/pinned.c \
	benchmarks/rig.c benchmarks/rig.h \
	benchmarks/shared_core.c \
	benchmarks/sharing.c \
	benchmarks/speed.c

EXTRA_DIST += benchmarks/bed.py benchmarks/callgrind.py benchmarks/connections.py \
	benchmarks/events.py benchmarks/fabrics benchmarks/headline.py benchmarks/instructions.py \
	benchmarks/pinned.py benchmarks/plots.py benchmarks/report.py benchmarks/rows.py \
	benchmarks/ruff.toml benchmarks/shared_core.py benchmarks/sharing.py benchmarks/softroce.py \
	benchmarks/speed.py benchmarks/tables.py benchmarks/targets.py
CLEANFILES += benchmarks/results/*

.PHONY: bench-cpu bench-shared-core bench-report
bench-cpu: all-am benchmarks/measure connectx-nic
	$(top_srcdir)/benchmarks/report.py --nccl installed instructions nic-work pinned

bench-shared-core: all-am benchmarks/measure
	$(top_srcdir)/benchmarks/report.py --nccl installed shared-core

bench-report: all-am benchmarks/measure connectx-nic
	$(top_srcdir)/benchmarks/report.py --write
