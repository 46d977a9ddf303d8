CLI_CPPFLAGS = $(AM_CPPFLAGS) -DRW_BINDIR='"$(bindir)"' \
	-DRW_PRIVATEDIR='"$(privatedir)"' -DRW_PKGDATADIR='"$(pkgdatadir)"'

# What the subcommands share. The tests link it too.
noinst_LTLIBRARIES += src/cli/libcli.la
src_cli_libcli_la_CPPFLAGS = $(CLI_CPPFLAGS)
src_cli_libcli_la_LIBADD = -ljansson
src_cli_libcli_la_SOURCES = \
	src/cli/arguments.c src/cli/arguments.h \
	src/cli/host_ports.c src/cli/host_ports.h \
	src/cli/json.c src/cli/json.h \
	src/cli/locate.c src/cli/locate.h \
	src/cli/output.c src/cli/output.h \
	src/cli/text.c src/cli/text.h

# The driver for any plugin. Link it before libcli.la.
noinst_LTLIBRARIES += src/cli/libnet.la
src_cli_libnet_la_LIBADD = -lelf
src_cli_libnet_la_SOURCES = \
	src/cli/elf_symbol.c src/cli/elf_symbol.h \
	src/cli/net.c src/cli/net.h \
	src/cli/net_load.c

bin_PROGRAMS += railweave
railweave_CPPFLAGS = $(CLI_CPPFLAGS)
railweave_LDADD = src/cli/drain/libdrain.la $(TOOLKIT_LIBS) $(BENCH_LIBS) src/sim/libhost.la
EXTRA_railweave_DEPENDENCIES = $(SIM_LIBS)
railweave_SOURCES = \
	src/cli/cmd_bench.c \
	src/cli/cmd_doctor.c \
	src/cli/cmd_drain.c \
	src/cli/cmd_events.c \
	src/cli/cmd_run.c \
	src/cli/cmd_sim.c \
	src/cli/cmd_stats.c \
	src/cli/cmd_top.c \
	src/cli/cmd_topo.c \
	src/cli/commands.h \
	src/cli/execute.c src/cli/execute.h \
	src/cli/inventory.c src/cli/inventory.h \
	src/cli/job_nccl.c src/cli/job_nccl.h \
	src/cli/job_variables.c src/cli/job_variables.h \
	src/cli/main.c \
	src/cli/nccl_conf.c src/cli/nccl_conf.h

include src/cli/bench/Makefile.inc
include src/cli/doctor/Makefile.inc
include src/cli/drain/Makefile.inc
include src/cli/events/Makefile.inc
include src/cli/topo/Makefile.inc
include src/cli/watch/Makefile.inc
