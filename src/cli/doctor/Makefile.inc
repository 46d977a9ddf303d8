# The checks of railweave doctor.
railweave_SOURCES += \
	src/cli/doctor/arp.c \
	src/cli/doctor/check.c src/cli/doctor/check.h \
	src/cli/doctor/failover.c \
	src/cli/doctor/gpudirect.c src/cli/doctor/gpudirect.h \
	src/cli/doctor/gpus.c \
	src/cli/doctor/interface.c \
	src/cli/doctor/left_out.c src/cli/doctor/left_out.h \
	src/cli/doctor/limits.c \
	src/cli/doctor/loopback.c \
	src/cli/doctor/nccl.c \
	src/cli/doctor/network.c src/cli/doctor/network.h \
	src/cli/doctor/nic_counters.c \
	src/cli/doctor/pcie.c src/cli/doctor/pcie.h \
	src/cli/doctor/plugin.c \
	src/cli/doctor/port_facts.c src/cli/doctor/port_facts.h \
	src/cli/doctor/ports.c \
	src/cli/doctor/python.c src/cli/doctor/python.h \
	src/cli/doctor/rates.c \
	src/cli/doctor/rehearsal.c src/cli/doctor/rehearsal.h \
	src/cli/doctor/route.c src/cli/doctor/route.h \
	src/cli/doctor/settings.c \
	src/cli/doctor/sharp.c \
	src/cli/doctor/slot.c \
	src/cli/doctor/trial.c src/cli/doctor/trial.h
