/* NVML, for the command only. Every int result is 0 on success. Serialise the calls. */
#ifndef RW_DL_NVML_H
#define RW_DL_NVML_H

#include "dl/loader.h"

#define RW_NVML_NOT_SUPPORTED 3
#define RW_NVML_NO_PERMISSION 4
#define RW_NVML_INSUFFICIENT_SIZE 7
#define RW_NVML_NO_DRIVER 9

struct rw_nvml_pci {
	char short_bus_id[16];
	unsigned domain;
	unsigned bus;
	unsigned device;
	unsigned device_id;
	unsigned subsystem_id;
	char bus_id[32];
};

struct rw_nvml_field {
	unsigned id;
	unsigned scope;
	long long timestamp;
	long long latency_us;
	int value_type;
	int result;
	union {
		double real;
		unsigned u32;
		unsigned long long u64;
	} value;
};

struct rw_nvml {
	int (*init)(void);
	int (*shutdown)(void);
	const char *(*error_string)(int result);
	int (*device_get_count)(unsigned *count);
	int (*device_get_handle_by_index)(unsigned index, void **device);
	int (*device_get_pci_info)(void *device, struct rw_nvml_pci *pci);
	int (*device_get_compute_capability)(void *device, int *major, int *minor);

	/* These may be NULL. */
	int (*device_get_name)(void *device, char *name, unsigned size);
	int (*system_get_driver_version)(char *version, unsigned size);
	int (*device_get_nvlink_state)(void *device, unsigned link, int *up);
	int (*device_get_nvlink_remote_pci_info)(void *device, unsigned link,
						 struct rw_nvml_pci *pci);
	int (*device_get_nvlink_capability)(void *device, unsigned link, int capability,
					    unsigned *result);
	int (*device_get_field_values)(void *device, int count, struct rw_nvml_field *fields);
	int (*device_get_processes)(void *device, unsigned *count, void *processes);
};

extern struct rw_nvml rw_nvml;
extern struct rw_library rw_nvml_library;

#endif
