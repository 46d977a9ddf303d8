# The checks of railweave doctor.
railweave_SOURCES += \
	src/cli/doctor/check.c src/cli/doctor/check.h \
	src/cli/doctor/failover.c \
	src/cli/doctor/gpus.c \
	src/cli/doctor/limits.c \
	src/cli/doctor/loopback.c \
	src/cli/doctor/nccl.c \
	src/cli/doctor/pcie.c src/cli/doctor/pcie.h \
	src/cli/doctor/plugin.c \
	src/cli/doctor/port_facts.c src/cli/doctor/port_facts.h \
	src/cli/doctor/ports.c \
	src/cli/doctor/rehearsal.c src/cli/doctor/rehearsal.h \
	src/cli/doctor/settings.c \
	src/cli/doctor/trial.c src/cli/doctor/trial.h
