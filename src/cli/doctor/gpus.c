#include <errno.h>
#include <stdlib.h>

#include "cli/doctor/check.h"
#include "cli/inventory.h"
#include "dl/cuda.h"

#define CUDA_INSUFFICIENT_DRIVER 35
#define CUDA_NO_DEVICE 100
#define CUDA_SYSTEM_NOT_READY 802

#define DEVICE_HAS_GPUDIRECT 116
#define DEVICE_HAS_DMABUF 124

static const char *driver_fix(void)
{
	return getenv("LD_LIBRARY_PATH")
		       ? "Run nvidia-smi, and look in dmesg for Xid errors. Any NVIDIA libraries "
			 "on "
			 "LD_LIBRARY_PATH must match the loaded driver."
		       : "Run nvidia-smi, and look in dmesg for Xid errors. After a driver update, "
			 "reboot.";
}

/* With none up, the card simply has no bridge fitted. */
static void check_links(struct rw_check *check, const struct rw_gpu_info *gpu)
{
	char down[128] = "", no_p2p[128] = "";
	bool any_up = false, to_switch = false;

	for (const struct rw_nvlink *link = gpu->links; link < gpu->links + gpu->link_count;
	     link++) {
		any_up |= link->up;
		to_switch |= link->up && link->far_gpu < 0;
		if (!link->up)
			rw_append(down, sizeof(down), " %u", link->number);
		else if (!link->p2p)
			rw_append(no_p2p, sizeof(no_p2p), " %u", link->number);
	}
	if (any_up && *down)
		rw_check_find(
			check, RW_SEVERITY_WARNING, "nvlink-down",
			"Compare nvidia-smi nvlink --status with a healthy host of this kind.",
			"GPU %u has NVLinks that are down:%s.", gpu->index, down);
	if (*no_p2p)
		rw_check_find(
			check, RW_SEVERITY_WARNING, "nvlink-no-p2p",
			to_switch
				? "Check nvidia-smi topo -p2p n, and that the fabric manager runs."
				: "Check nvidia-smi topo -p2p n.",
			"GPU %u has NVLinks that allow no P2P, which NCCL will not use:%s.",
			gpu->index, no_p2p);
}

static json_t *check_gpu(struct rw_check *check, const struct rw_gpu_info *gpu)
{
	json_t *facts = rw_gpu_json(gpu);
	char pci[RW_PCI_TEXT_BYTES], links[256];

	if (*gpu->failure) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "gpu-failed", driver_fix(),
			      "GPU %u does not answer (%s).", gpu->index, gpu->failure);
		return facts;
	}
	rw_check_line(check, "GPU %u  %s  %s, compute capability %d.%d, %s%s", gpu->index,
		      rw_pci_text(gpu->pci, pci), *gpu->name ? gpu->name : "unnamed", gpu->major,
		      gpu->minor,
		      json_is_true(json_object_get(facts, "needs_flush")) ? "needs a flush"
									  : "needs no flush",
		      gpu->busy > 0 ? ", in use" : "");
	if (gpu->link_count)
		rw_check_line(check, "       %s", rw_nvlinks_text(gpu, links, sizeof(links)));
	check_links(check, gpu);
	return facts;
}

void rw_check_gpus(struct rw_check *check)
{
	static struct rw_inventory inventory;
	struct rw_why why;
	json_t *gpus;
	int err = rw_inventory_take(&inventory, &why);

	if (err == -EIO)
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nvml-failed", driver_fix(), "%s",
			      why.text);
	else if (err)
		rw_check_skip(check, why.text);
	if (err)
		return;

	rw_check_fact(check, "driver", rw_json_text(*inventory.driver ? inventory.driver : NULL));
	rw_check_line(check, "Driver %s, %u GPUs", *inventory.driver ? inventory.driver : "unknown",
		      inventory.count);
	gpus = json_array();
	for (unsigned i = 0; i < inventory.count; i++)
		json_array_append_new(gpus, check_gpu(check, &inventory.gpus[i]));
	rw_check_fact(check, "gpus", gpus);
}

/* In CUDA's order. */
static json_t *list_cuda_devices(int count)
{
	json_t *devices = json_array();

	for (int i = 0; i < count; i++) {
		char pci[32] = "";

		rw_cudart.device_get_pci_bus_id(pci, sizeof(pci) - 1, i);
		json_array_append_new(devices, rw_json_text(pci));
	}
	return devices;
}

static rw_pci_id pci_of(const json_t *text)
{
	return rw_pci_parse(json_string_value(text));
}

static json_t *cuda_device_at(const json_t *devices, rw_pci_id pci)
{
	for (size_t i = 0; i < json_array_size(devices) && pci != RW_PCI_UNKNOWN; i++) {
		if (pci_of(json_array_get(devices, i)) == pci)
			return json_integer((json_int_t)i);
	}
	return json_null();
}

json_t *rw_check_known_gpus(const struct rw_check *check)
{
	const json_t *listed = rw_check_recall(check, "gpus", "gpus");
	const json_t *devices = rw_check_recall(check, "cuda", "devices");
	const bool by_nvml = json_array_size(listed);
	json_t *known = json_array();

	for (size_t i = 0; i < json_array_size(by_nvml ? listed : devices); i++) {
		const json_t *gpu = json_array_get(listed, i);
		const rw_pci_id pci =
			pci_of(by_nvml ? json_object_get(gpu, "pci") : json_array_get(devices, i));

		json_array_append_new(known, json_pack("{s:i, s:o, s:o}", "gpu", (int)i, "pci",
						       rw_pci_json(pci), "cuda_device",
						       cuda_device_at(devices, pci)));
	}
	return known;
}

bool rw_check_must_spare_gpu(const struct rw_check *check, int cuda_device)
{
	const json_t *devices = rw_check_recall(check, "cuda", "devices"), *gpu;
	const rw_pci_id pci = pci_of(json_array_get(devices, (size_t)cuda_device));
	size_t index;

	json_array_foreach(rw_check_recall(check, "gpus", "gpus"), index, gpu)
	{
		if (pci_of(json_object_get(gpu, "pci")) == pci)
			return json_is_true(json_object_get(gpu, "busy")) &&
			       !check->options->busy_gpus;
	}
	return false;
}

static const char *cuda_fix(int error)
{
	if (error == CUDA_INSUFFICIENT_DRIVER)
		return "Update the driver, or use an older libcudart.";
	if (getenv("CUDA_VISIBLE_DEVICES"))
		return "Check CUDA_VISIBLE_DEVICES against nvidia-smi -L.";
	return error == CUDA_SYSTEM_NOT_READY ? "Start the fabric manager." : driver_fix();
}

static void report_cuda_error(struct rw_check *check, int error)
{
	const char *text =
		rw_cudart.get_error_string ? rw_cudart.get_error_string(error) : "unknown";
	bool gpus_exist = json_array_size(rw_check_recall(check, "gpus", "gpus"));

	if (!gpus_exist && (error == CUDA_INSUFFICIENT_DRIVER || error == CUDA_NO_DEVICE))
		rw_check_line(check, "It finds no GPU (%s).", text);
	else
		rw_check_find(check, RW_SEVERITY_WARNING, "cuda-failed", cuda_fix(error),
			      "The CUDA runtime does not start: %s (error %d).", text, error);
}

static json_t *ability(int device, int attribute)
{
	int value;

	return rw_cuda_driver.device_get_attribute(&value, attribute, device) ? json_null()
									      : json_boolean(value);
}

/* From the driver, as a wheel's CUDA runtime is not on the library path. It makes no context. */
static json_t *read_abilities(void)
{
	const struct rw_cuda_driver *driver = &rw_cuda_driver;
	json_t *abilities = json_object();
	struct rw_why why;
	int device;

	if (rw_library_load(&rw_cuda_driver_library, NULL, &why) || !driver->init ||
	    !driver->device_get || !driver->device_get_pci_bus_id ||
	    !driver->device_get_attribute || driver->init(0))
		return abilities;
	for (int i = 0; i < RW_MAX_GPUS && !driver->device_get(&device, i); i++) {
		char given[32] = "", pci[RW_PCI_TEXT_BYTES];

		driver->device_get_pci_bus_id(given, sizeof(given) - 1, device);
		json_object_set_new(abilities, rw_pci_text(rw_pci_parse(given), pci),
				    json_pack("{s:o, s:o, s:o}", "gpudirect",
					      ability(device, DEVICE_HAS_GPUDIRECT), "dmabuf",
					      ability(device, DEVICE_HAS_DMABUF), "c2c",
					      ability(device, RW_CU_DEVICE_USES_HOST_PAGE_TABLES)));
	}
	return abilities;
}

void rw_check_cuda(struct rw_check *check)
{
	int version = 0, count = 0, error = 0;
	struct rw_why why;

	rw_check_fact(check, "abilities", read_abilities());
	if (rw_library_load(&rw_cudart_library, NULL, &why)) {
		rw_check_skip(check, why.text);
		return;
	}
	if (rw_cudart.runtime_get_version && !rw_cudart.runtime_get_version(&version)) {
		rw_check_fact(check, "release",
			      json_sprintf("%d.%d", version / 1000, version % 1000 / 10));
		rw_check_line(check, "Release %d.%d", version / 1000, version % 1000 / 10);
	}
	if (rw_cudart.get_device_count)
		error = rw_cudart.get_device_count(&count);
	if (error)
		report_cuda_error(check, error);
	else
		rw_check_line(check, "It sees %d GPUs.", count);
	rw_check_fact(check, "devices", list_cuda_devices(error ? 0 : RW_MIN(count, RW_MAX_GPUS)));
}
