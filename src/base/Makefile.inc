src_libcore_la_SOURCES += \
	src/base/assert.h \
	src/base/clock.h \
	src/base/compiler.h \
	src/base/counters.c src/base/counters.h src/base/counters_format.h \
	src/base/cpus.c src/base/cpus.h \
	src/base/drain_files.c src/base/drain_files.h \
	src/base/folder.c src/base/folder.h \
	src/base/fork.c src/base/fork.h \
	src/base/launcher.c src/base/launcher.h \
	src/base/list.h \
	src/base/locking.h \
	src/base/mutex.h \
	src/base/nic_counters.c src/base/nic_counters.h \
	src/base/record_files.c src/base/record_files.h src/base/record_format.h \
	src/base/record_line.c src/base/record_line.h \
	src/base/spin.c src/base/spin.h \
	src/base/sysfs.c src/base/sysfs.h \
	src/base/table.c src/base/table.h

src_libcore_la_SOURCES += \
	src/base/log.c src/base/log.h \
	src/base/name_list.c src/base/name_list.h \
	src/base/process_limits.c src/base/process_limits.h \
	src/base/random.c src/base/random.h \
	src/base/settings.c src/base/settings.h \
	src/base/settings_check.c \
	src/base/settings_load.c \
	src/base/settings_names.c \
	src/base/settings_parse.c \
	src/base/settings_table.c src/base/settings_table.h
