/* This follows ncclTopoCheckGdr(). */
#include "cli/doctor/gpudirect.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/sysfs.h"
#include "cli/bench/gpu_route.h"
#include "cli/doctor/left_out.h"
#include "cli/nccl_conf.h"
#include "cli/topo/distance.h"
#include "cli/topo/nccl_file.h"
#include "dl/verbs.h"

#define LEVEL "NCCL_NET_GDR_LEVEL"
#define NO_DISTANCE (-1)

/* The first release that by default lets a Grace GPU use the NICs on its CPU. */
#define CROSSES_C2C 22700

#define COPIES "so NCCL will copy its network data through host memory"

static bool is_on(const char *variable, bool otherwise)
{
	const char *value = getenv(variable);

	return value && *value ? strtoll(value, NULL, 0) != 0 : otherwise;
}

static struct rw_gpu_ways ways_of(const struct rw_check *check, const json_t *gpu)
{
	const json_t *device = json_object_get(gpu, "cuda_device");
	const json_t *told = json_object_get(rw_check_recall(check, "cuda", "abilities"),
					     json_string_value(json_object_get(gpu, "pci")));

	return (struct rw_gpu_ways){
		.cuda_device = json_is_integer(device) ? (int)json_integer_value(device) : -1,
		.gpudirect = !json_is_false(json_object_get(told, "gpudirect")),
		.dmabuf = !json_is_false(json_object_get(told, "dmabuf")),
		.c2c = json_is_true(json_object_get(told, "c2c")) &&
		       is_on("NCCL_NET_GDR_C2C", rw_check_nccl_release(check) >= CROSSES_C2C),
	};
}

void rw_gpus_survey(const struct rw_check *check, struct rw_gpus *gpus)
{
	json_t *known = rw_check_known_gpus(check);

	gpus->count = (unsigned)RW_MIN(json_array_size(known), RW_MAX_GPUS);
	for (unsigned i = 0; i < gpus->count; i++) {
		const json_t *gpu = json_array_get(known, i);

		gpus->reaches[i].gpu = rw_pci_parse(json_string_value(json_object_get(gpu, "pci")));
		gpus->ways[i] = ways_of(check, gpu);
	}
	rw_reach_work_out(gpus->reaches, gpus->count);
	json_decref(known);
}

static int furthest_by_default(const struct rw_gpu_ways *ways)
{
	return ways->c2c ? RW_DISTANCE_NUMA : RW_DISTANCE_SWITCH;
}

static int furthest_allowed(const struct rw_gpu_ways *ways)
{
	switch (rw_settings.gdr_level) {
	case RW_GDR_OFF:
		return NO_DISTANCE;
	case RW_GDR_PIX: /* NCCL takes a nest of Broadcom switches for one */
	case RW_GDR_PXB:
		return RW_DISTANCE_SWITCH;
	case RW_GDR_PHB:
		return RW_DISTANCE_NUMA;
	case RW_GDR_SYS:
		return RW_DISTANCE_SYSTEM;
	default:
		return furthest_by_default(ways);
	}
}

static bool takes_dmabuf(const struct rw_port *port, const struct rw_gpu_ways *ways)
{
	return port->nic->dmabuf && ways->dmabuf && rw_settings.dmabuf;
}

static bool can_register(const struct rw_port *port, const struct rw_gpu_ways *ways)
{
	return ways->gpudirect && (port->nic->peer_memory || takes_dmabuf(port, ways));
}

/* NCCL hangs a device with no PCI address off the first CPU. */
static bool is_near_enough(enum rw_distance distance, const struct rw_gpu_ways *ways)
{
	return (int)RW_MIN(distance, RW_DISTANCE_SYSTEM) <= furthest_allowed(ways);
}

static bool is_direct(const struct rw_gpus *gpus, unsigned gpu, const struct rw_port *port)
{
	return can_register(port, &gpus->ways[gpu]) &&
	       is_near_enough(rw_nccl_distance(port, gpus->reaches[gpu].gpu), &gpus->ways[gpu]);
}

int rw_gpus_served_by(const struct rw_gpus *gpus, const struct rw_port *port)
{
	for (unsigned i = 0; i < gpus->count; i++) {
		const struct rw_reach *reach = &gpus->reaches[i];

		if (gpus->ways[i].cuda_device >= 0 && reach->home && is_direct(gpus, i, port) &&
		    rw_nccl_distance(port, reach->gpu) <=
			    RW_MAX(reach->distance, RW_DISTANCE_SWITCH))
			return gpus->ways[i].cuda_device;
	}
	return -1;
}

static void report_no_route(struct rw_check *check, const char *gpu, const struct rw_port *home)
{
	const char *cause, *cure;
	struct rw_why fix;

	if (!home->nic->pci_folder) {
		rw_check_find_for(check, gpu, RW_SEVERITY_NOTE, "gpudirect-unsupported",
				  "Nothing, unless the host has a real RDMA NIC.",
				  "its port is made in software, " COPIES ".");
		return;
	}
	if (!rw_verbs.reg_dmabuf_mr) {
		cause = "this libibverbs has no dma-buf call";
		cure = "use rdma-core 34 or later";
	} else if (!home->nic->dmabuf) {
		cause = "its NIC takes no dma-buf";
		cure = "use a kernel, a NIC driver and a provider that have dma-buf (mlx5 has it "
		       "from Linux 5.12)";
	} else {
		cause = "its driver exports no dma-buf";
		cure = "use NVIDIA's open kernel modules";
	}
	rw_why_write(&fix, "Either %s, or run modprobe nvidia-peermem on the host.", cure);
	rw_check_find_for(check, gpu, RW_SEVERITY_WARNING, "no-gpudirect", fix.text,
			  "%s and no peer-memory module is loaded, " COPIES ".", cause);
}

static const char *deselected_beside(rw_pci_id gpu)
{
	char link[PATH_MAX], folder[PATH_MAX];
	const struct rw_left_out *port;

	for (unsigned i = 0; (port = rw_left_out_at(i)); i++) {
		snprintf(link, sizeof(link), RW_SYSFS_NICS "/%.*s/device",
			 (int)strcspn(port->name, ":"), port->name);
		if (port->kind == RW_LEFT_OUT_SETTING && realpath(link, folder) &&
		    rw_shares_switch(folder, gpu) && !rw_left_out_is_elsewhere(port))
			return port->name;
	}
	return NULL;
}

static bool file_parts_them(const struct rw_reach *reach, const struct rw_gpu_ways *ways)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		if (is_near_enough(rw_shown_distance(rw_port_at(i), reach->gpu), ways))
			return true;
	}
	return false;
}

/* Some GPU has a port near it, and there are too few such ports for each to have one. */
static bool ports_are_shared(const struct rw_gpus *gpus)
{
	for (unsigned i = 0; i < gpus->count; i++) {
		const struct rw_reach *reach = &gpus->reaches[i];
		unsigned as_fast = 0;

		if (!reach->home || !is_near_enough(reach->distance, &gpus->ways[i]))
			continue;
		for (unsigned k = 0; k < rw_port_count(); k++)
			as_fast += rw_port_at(k)->initial.speed >= reach->home->initial.speed;
		return as_fast < gpus->count;
	}
	return false;
}

/* A host with fewer ports than GPUs is built so, and NCCL goes by NVLink where it can. */
static enum rw_severity advise_on_distance(const struct rw_gpus *gpus, unsigned gpu,
					   struct rw_why *fix)
{
	const struct rw_reach *reach = &gpus->reaches[gpu];
	const char *level = reach->distance == RW_DISTANCE_NUMA ? "PHB" : "SYS";
	const char *unused = deselected_beside(reach->gpu);
	const struct rw_nccl_file *file = rw_nccl_file();

	if ((int)reach->distance <= furthest_by_default(&gpus->ways[gpu])) {
		rw_why_write(fix, "Unless that is meant, remove " LEVEL "=%s from %s.",
			     rw_settings.gdr_level_text, rw_nccl_conf_place(LEVEL));
	} else if (file_parts_them(reach, &gpus->ways[gpu])) {
		rw_why_write(
			fix,
			"The PCI tree has a port beside it, and %s does not. Correct that file.",
			file->path);
	} else if (unused) {
		rw_why_write(fix, "%s is beside it: let NCCL_IB_HCA select that.", unused);
	} else if (ports_are_shared(gpus)) {
		rw_why_write(fix, "Nothing: there are fewer ports than GPUs, and NCCL can send "
				  "through a GPU that has one, if NVLink joins them.");
		return RW_SEVERITY_NOTE;
	} else {
		rw_why_write(fix, "If this is a virtual machine that hides its PCIe switches, ");
		if (file->state == RW_NCCL_FILE_NONE)
			rw_explain_more(fix,
					"point NCCL_TOPO_FILE at its provider's topology file.");
		else
			rw_explain_more(fix,
					"correct %s (NCCL_TOPO_FILE), whose addresses must be "
					"spelt as in sysfs, in lower case.",
					file->path);
		rw_explain_more(fix,
				" Otherwise " LEVEL "=%s allows GPUDirect through the CPU, which "
				"some hosts do slowly: compare with railweave bench.",
				level);
	}
	return RW_SEVERITY_WARNING;
}

static void judge_gpu(struct rw_check *check, const struct rw_gpus *gpus, unsigned index,
		      const struct rw_port *home)
{
	const struct rw_reach *reach = &gpus->reaches[index];
	const struct rw_gpu_ways *ways = &gpus->ways[index];
	char gpu[16];
	struct rw_why fix;

	snprintf(gpu, sizeof(gpu), "GPU %u", index);
	if (!ways->gpudirect) {
		rw_check_find_for(check, gpu, RW_SEVERITY_NOTE, "gpudirect-unsupported",
				  "Nothing: no setting or module adds it.",
				  "its driver says that it has no GPUDirect RDMA, " COPIES ".");
		return;
	}
	/* A setting that turns it off has had its warning. */
	if (rw_settings.gdr_level == RW_GDR_OFF)
		return;
	if (!home->nic->peer_memory && !(home->nic->dmabuf && ways->dmabuf))
		report_no_route(check, gpu, home);
	if (reach->home && !is_near_enough(reach->distance, ways)) {
		const enum rw_severity severity = advise_on_distance(gpus, index, &fix);

		rw_check_find_for(check, gpu, severity, "gpu-too-far", fix.text,
				  "no port is near enough for GPUDirect, " COPIES
				  ". The nearest is reached %s.",
				  reach->distance == RW_DISTANCE_SYSTEM
					  ? "across NUMA nodes"
					  : rw_distance_phrase(reach->distance));
	}
}

static bool file_places_any(const struct rw_gpus *gpus)
{
	struct rw_nccl_place place;
	bool any = false;

	for (unsigned i = 0; i < gpus->count; i++)
		any |= rw_nccl_file_place_of(gpus->reaches[i].gpu, &place);
	for (unsigned i = 0; i < rw_port_count(); i++)
		any |= rw_nccl_file_places_port(rw_port_at(i));
	return any;
}

static void check_file(struct rw_check *check, const struct rw_gpus *gpus)
{
	const struct rw_nccl_file *file = rw_nccl_file();

	rw_check_fact(check, "topology_file",
		      rw_json_text(file->state == RW_NCCL_FILE_NONE ? NULL : file->path));
	if (file->state == RW_NCCL_FILE_REFUSED)
		rw_check_find(check, RW_SEVERITY_PROBLEM, "topo-file-unusable",
			      "Leave only tags, each on one line, and comments, spaces and line "
			      "ends between them.",
			      "The topology file %s %s, which NCCL cannot read.", file->path,
			      file->flaw.text);
	else if (file->state == RW_NCCL_FILE_MALFORMED)
		rw_check_find(
			check, RW_SEVERITY_WARNING, "topo-file-unusable", "Mend that line.",
			"The topology file %s %s. NCCL may refuse it, and it is left out here.",
			file->path, file->flaw.text);
	else if (file->state == RW_NCCL_FILE_READ && !file_places_any(gpus))
		rw_check_find(check, RW_SEVERITY_WARNING, "topo-file-unmatched",
			      "Use the file for this kind of host, or none.",
			      "The topology file %s holds no GPU or port of this host, so it does "
			      "nothing.",
			      file->path);
	else if (file->state == RW_NCCL_FILE_READ)
		rw_check_line(check, "Distances follow %s.", file->path);
}

/* Where nothing tells which port is nearest, the GPUs take them in turn. */
void rw_check_gpudirect(struct rw_check *check, const struct rw_gpus *gpus)
{
	json_t *homes = rw_check_known_gpus(check);

	check_file(check, gpus);
	for (unsigned i = 0; i < gpus->count; i++) {
		const struct rw_port *nearest = gpus->reaches[i].home;
		const struct rw_port *home = nearest ?: rw_port_at(i % rw_port_count());

		judge_gpu(check, gpus, i, home);
		json_object_update_new(json_array_get(homes, i),
				       json_pack("{s:i, s:b, s:b}", "port_index", home->index,
						 "guessed", !nearest, "gpudirect",
						 is_direct(gpus, i, home)));
	}
	rw_check_fact(check, "homes", homes);
}
