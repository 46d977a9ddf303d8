# The deterministic simulation. See docs/contributing/verification.md.
# It has one real thread, so ThreadSanitizer has nothing to see.
check_LTLIBRARIES += tests/determinism/libworld.la
tests_determinism_libworld_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_determinism_libworld_la_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_determinism_libworld_la_SOURCES = \
	tests/determinism/channel.c tests/determinism/channel.h \
	tests/determinism/fake_memory.c \
	tests/determinism/fake_system.c \
	tests/determinism/fake_threads.c \
	tests/determinism/fake_verbs.c \
	tests/determinism/files.c tests/determinism/files.h \
	tests/determinism/flow.c tests/determinism/flow.h \
	tests/determinism/folder.c tests/determinism/folder.h \
	tests/determinism/gpu_hosts.c tests/determinism/gpu_hosts.h \
	tests/determinism/image.c tests/determinism/image.h \
	tests/determinism/job.c tests/determinism/job.h \
	tests/determinism/machine.c tests/determinism/machine.h \
	tests/determinism/observer.c tests/determinism/observer.h \
	tests/determinism/process.c tests/determinism/process.h \
	tests/determinism/record.c tests/determinism/record.h \
	tests/determinism/tcp.c tests/determinism/tcp.h \
	tests/determinism/world.c tests/determinism/world.h

EXTRA_tests_determinism_libworld_la_DEPENDENCIES = $(SIM_LIBS)

WORLD_LIBS = tests/determinism/libworld.la tests/support/libharness.la src/cli/libnet.la \
	src/cli/libcli.la src/sim/libhost.la src/libcore.la -lcmocka

check_PROGRAMS += tests/determinism/seeds
tests_determinism_seeds_CPPFLAGS = $(TEST_CPPFLAGS)
tests_determinism_seeds_CFLAGS = $(TEST_CFLAGS)
tests_determinism_seeds_LDADD = $(WORLD_LIBS)
tests_determinism_seeds_SOURCES = tests/determinism/seeds.c \
	tests/determinism/chaos.c tests/determinism/chaos.h tests/determinism/faults.c \
	tests/determinism/oracle.c tests/determinism/oracle.h \
	tests/determinism/outages.c tests/determinism/outages.h

check_PROGRAMS += tests/determinism/scripts
tests_determinism_scripts_CPPFLAGS = $(TEST_CPPFLAGS)
tests_determinism_scripts_CFLAGS = $(TEST_CFLAGS) -Wno-missing-field-initializers
tests_determinism_scripts_LDADD = $(WORLD_LIBS)
tests_determinism_scripts_SOURCES = tests/determinism/script.c tests/determinism/script.h \
	tests/determinism/choices.c tests/determinism/load.c tests/determinism/patience.c \
	tests/determinism/loss.c tests/determinism/scale.c tests/determinism/scale.h \
	tests/determinism/chunks.c tests/determinism/moves.c tests/determinism/obstacles.c \
	tests/determinism/events.c \
	tests/determinism/spares.c tests/determinism/staging.c tests/determinism/stalls.c

EXTRA_DIST += tests/determinism/check-mutants tests/determinism/gpu_seeds_test \
	tests/determinism/scripts_test tests/determinism/seeds_test
if !THREAD_SANITIZED
TESTS += tests/determinism/gpu_seeds_test tests/determinism/scripts_test \
	tests/determinism/seeds_test
endif
if !SANITIZED
TESTS += tests/determinism/check-mutants
endif
