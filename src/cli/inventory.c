#include "cli/inventory.h"

#include <errno.h>
#include <string.h>

#include "cli/bench/gpu.h"
#include "dl/nvml.h"

#define CAPABILITY_P2P 0
#define FIELD_NVLINK_STATE 165

static pthread_mutex_t nvml_lock = PTHREAD_MUTEX_INITIALIZER;

const char *rw_pci_text(rw_pci_id pci, char text[RW_PCI_TEXT_BYTES])
{
	if (pci == RW_PCI_UNKNOWN)
		snprintf(text, RW_PCI_TEXT_BYTES, "no PCI address");
	else
		snprintf(text, RW_PCI_TEXT_BYTES, "%04x:%02x:%02x.%x", (unsigned)(pci >> 16),
			 (unsigned)(pci >> 8 & 0xff), (unsigned)(pci >> 3 & 0x1f),
			 (unsigned)(pci & 7));
	return text;
}

json_t *rw_pci_json(rw_pci_id pci)
{
	char text[RW_PCI_TEXT_BYTES];

	return pci == RW_PCI_UNKNOWN ? json_null() : json_string(rw_pci_text(pci, text));
}

/* An end that this host cannot see reads as all ones. */
static rw_pci_id pci_of(const struct rw_nvml_pci *pci)
{
	if (pci->bus > 0xff || pci->device > 0x1f)
		return RW_PCI_UNKNOWN;
	return rw_pci_make(pci->domain, pci->bus, pci->device, 0);
}

/* From compute capability 9.0 the field is the one to trust. False: there is no such link. */
static bool read_link_state(void *device, int major, unsigned number, bool *up)
{
	struct rw_nvml_field field = { .id = FIELD_NVLINK_STATE, .scope = number };
	int state = 0;

	if (major >= 9 && rw_nvml.device_get_field_values &&
	    !rw_nvml.device_get_field_values(device, 1, &field) && !field.result)
		state = (int)field.value.u32;
	else if (!rw_nvml.device_get_nvlink_state ||
		 rw_nvml.device_get_nvlink_state(device, number, &state))
		return false;
	*up = state == 1;
	return true;
}

static void read_links(void *device, struct rw_gpu_info *gpu)
{
	for (unsigned number = 0; number < RW_MAX_NVLINKS; number++) {
		struct rw_nvlink link = { number, false, -1, RW_PCI_UNKNOWN, -1 };
		struct rw_nvml_pci far_end;
		unsigned p2p;

		if (!read_link_state(device, gpu->major, number, &link.up))
			continue;
		if (rw_nvml.device_get_nvlink_capability &&
		    !rw_nvml.device_get_nvlink_capability(device, number, CAPABILITY_P2P, &p2p))
			link.p2p = p2p != 0;
		if (link.up && rw_nvml.device_get_nvlink_remote_pci_info &&
		    !rw_nvml.device_get_nvlink_remote_pci_info(device, number, &far_end))
			link.far_end = pci_of(&far_end);
		gpu->links[gpu->link_count++] = link;
	}
}

static bool failed(struct rw_gpu_info *gpu, const char *call, int result)
{
	if (result)
		snprintf(gpu->failure, sizeof(gpu->failure), "%s: %s", call,
			 rw_nvml.error_string(result));
	return result;
}

/* Asked with room for no process, NVML says whether that is enough. */
static int is_busy(void *device)
{
	unsigned count = 0;
	int result = rw_nvml.device_get_processes
			     ? rw_nvml.device_get_processes(device, &count, NULL)
			     : RW_NVML_NOT_SUPPORTED;

	if (result == RW_NVML_INSUFFICIENT_SIZE)
		return 1;
	return result ? -1 : count > 0;
}

static void read_gpu(unsigned index, struct rw_gpu_info *gpu)
{
	struct rw_nvml_pci pci;
	void *device;

	*gpu = (struct rw_gpu_info){ .index = index, .pci = RW_PCI_UNKNOWN, .busy = -1 };
	if (failed(gpu, "nvmlDeviceGetHandleByIndex",
		   rw_nvml.device_get_handle_by_index(index, &device)) ||
	    failed(gpu, "nvmlDeviceGetPciInfo", rw_nvml.device_get_pci_info(device, &pci)))
		return;
	gpu->pci = pci_of(&pci);
	gpu->busy = is_busy(device);
	if (rw_nvml.device_get_name &&
	    rw_nvml.device_get_name(device, gpu->name, sizeof(gpu->name) - 1))
		gpu->name[0] = '\0';
	if (!failed(gpu, "nvmlDeviceGetCudaComputeCapability",
		    rw_nvml.device_get_compute_capability(device, &gpu->major, &gpu->minor)))
		read_links(device, gpu);
}

static int gpu_at(const struct rw_inventory *inventory, rw_pci_id pci)
{
	for (unsigned i = 0; i < inventory->count && pci != RW_PCI_UNKNOWN; i++) {
		if (inventory->gpus[i].pci == pci)
			return (int)i;
	}
	return -1;
}

static int read_all(struct rw_inventory *inventory, struct rw_why *why)
{
	unsigned count = 0;
	int result = rw_nvml.device_get_count(&count);

	if (result)
		return rw_explain(why, -EIO, "NVML cannot count the GPUs: %s.",
				  rw_nvml.error_string(result));
	if (rw_nvml.system_get_driver_version &&
	    rw_nvml.system_get_driver_version(inventory->driver, sizeof(inventory->driver) - 1))
		inventory->driver[0] = '\0';
	inventory->count = RW_MIN(count, RW_MAX_GPUS);
	for (unsigned i = 0; i < inventory->count; i++)
		read_gpu(i, &inventory->gpus[i]);
	for (unsigned i = 0; i < inventory->count; i++) {
		struct rw_gpu_info *gpu = &inventory->gpus[i];

		for (unsigned l = 0; l < gpu->link_count; l++)
			gpu->links[l].far_gpu = gpu_at(inventory, gpu->links[l].far_end);
	}
	return 0;
}

int rw_inventory_take(struct rw_inventory *inventory, struct rw_why *why)
{
	int result, err = rw_library_load(&rw_nvml_library, NULL, why);

	memset(inventory, 0, sizeof(*inventory));
	if (err)
		return err;
	pthread_mutex_lock(&nvml_lock);
	result = rw_nvml.init();
	if (result) {
		err = rw_explain(why, result == RW_NVML_NO_DRIVER ? -ENOENT : -EIO,
				 "NVML does not start: %s.", rw_nvml.error_string(result));
	} else {
		err = read_all(inventory, why);
		rw_nvml.shutdown();
	}
	pthread_mutex_unlock(&nvml_lock);
	return err;
}

static json_t *link_json(const struct rw_nvlink *link)
{
	return json_pack("{s:i, s:b, s:o, s:o, s:o}", "link", link->number, "up", link->up, "p2p",
			 link->p2p < 0 ? json_null() : json_boolean(link->p2p), "far_end",
			 rw_pci_json(link->far_end), "far_gpu",
			 link->far_gpu < 0 ? json_null() : json_integer(link->far_gpu));
}

json_t *rw_gpu_json(const struct rw_gpu_info *gpu)
{
	json_t *links = json_array();

	for (unsigned i = 0; i < gpu->link_count; i++)
		json_array_append_new(links, link_json(&gpu->links[i]));
	return json_pack("{s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "index", gpu->index, "pci",
			 rw_pci_json(gpu->pci), "name", rw_json_text(*gpu->name ? gpu->name : NULL),
			 "compute_capability",
			 gpu->major ? json_sprintf("%d.%d", gpu->major, gpu->minor) : json_null(),
			 "needs_flush",
			 gpu->major ? json_boolean(gpu->major < RW_FLUSH_FREE_MAJOR) : json_null(),
			 "busy", gpu->busy < 0 ? json_null() : json_boolean(gpu->busy), "failure",
			 rw_json_text(*gpu->failure ? gpu->failure : NULL), "nvlinks", links);
}

const char *rw_nvlinks_text(const struct rw_gpu_info *gpu, char *text, size_t size)
{
	unsigned counts[1 + RW_MAX_GPUS] = { 0 }, up = 0; /* first, those that lead to no GPU */
	const char *before = ":";

	*text = '\0';
	for (unsigned i = 0; i < gpu->link_count; i++) {
		counts[1 + gpu->links[i].far_gpu] += gpu->links[i].up;
		up += gpu->links[i].up;
	}
	if (gpu->link_count)
		rw_append(text, size, "%u of %u NVLinks up", up, gpu->link_count);
	for (unsigned end = 0; end < RW_ARRAY_SIZE(counts); end++) {
		if (!counts[end])
			continue;
		if (end)
			rw_append(text, size, "%s %u to GPU %u", before, counts[end], end - 1);
		else
			rw_append(text, size, "%s %u to a switch", before, counts[end]);
		before = ",";
	}
	return text;
}
