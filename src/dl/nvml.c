#include "dl/nvml.h"

#define AT(field) offsetof(struct rw_nvml, field)

static const char *const nvml_files[] = { "libnvidia-ml.so.1", NULL };

static const struct rw_symbol nvml_symbols[] = {
	{ "nvmlInit_v2", AT(init), NULL, false },
	{ "nvmlShutdown", AT(shutdown), NULL, false },
	{ "nvmlErrorString", AT(error_string), NULL, false },
	{ "nvmlDeviceGetCount_v2", AT(device_get_count), NULL, false },
	{ "nvmlDeviceGetHandleByIndex_v2", AT(device_get_handle_by_index), NULL, false },
	{ "nvmlDeviceGetPciInfo_v3", AT(device_get_pci_info), NULL, false },
	{ "nvmlDeviceGetCudaComputeCapability", AT(device_get_compute_capability), NULL, false },
	{ "nvmlDeviceGetName", AT(device_get_name), NULL, true },
	{ "nvmlSystemGetDriverVersion", AT(system_get_driver_version), NULL, true },
	{ "nvmlDeviceGetNvLinkState", AT(device_get_nvlink_state), NULL, true },
	{ "nvmlDeviceGetNvLinkRemotePciInfo_v2", AT(device_get_nvlink_remote_pci_info), NULL,
	  true },
	{ "nvmlDeviceGetNvLinkCapability", AT(device_get_nvlink_capability), NULL, true },
	{ "nvmlDeviceGetFieldValues", AT(device_get_field_values), NULL, true },
	{ "nvmlDeviceGetComputeRunningProcesses_v3", AT(device_get_processes), NULL, true },
};

struct rw_nvml rw_nvml;
struct rw_library rw_nvml_library =
	RW_LIBRARY(nvml_files, nvml_symbols, rw_nvml, "It comes with the NVIDIA driver.");
