src_libcore_la_SOURCES += \
	src/device/advice.c \
	src/device/candidate.h \
	src/device/device.c src/device/device.h \
	src/device/device_name.c src/device/device_name.h \
	src/device/domain.c src/device/domain.h \
	src/device/event.c \
	src/device/gid.c \
	src/device/gid_choice.c \
	src/device/hca_check.c \
	src/device/internal.h \
	src/device/left_out.c \
	src/device/limits.c src/device/limits.h \
	src/device/link_layer.c \
	src/device/nic.c \
	src/device/pci.c src/device/pci.h \
	src/device/pkey.c \
	src/device/port.c src/device/port.h \
	src/device/port_list.c \
	src/device/port_read.c \
	src/device/port_reopen.c \
	src/device/port_settings.c \
	src/device/port_table.c \
	src/device/qp.c src/device/qp.h \
	src/device/rails.c \
	src/device/reasons.c \
	src/device/retry.c src/device/retry.h \
	src/device/routes.c \
	src/device/sysfs.c \
	src/device/topology.c src/device/topology.h \
	src/device/unlisted.c
