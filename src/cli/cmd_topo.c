#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/inventory.h"
#include "cli/job_nccl.h"
#include "cli/output.h"
#include "cli/text.h"
#include "cli/topo/distance.h"
#include "cli/topo/nccl_file.h"
#include "cli/topo/reach.h"
#include "cli/topo/tree.h"
#include "cli/topo/unwired.h"
#include "device/device_name.h"
#include "dl/nccl_release.h"

#define FORMAT_VERSION 1
#define PYTHON_TIMEOUT (15 * RW_SEC)

static const char help[] =
	"Shows this host's GPUs, NVLinks and RDMA ports as a PCI tree, from hwloc and NVML. "
	"Each GPU has its home port, the nearest (by NCCL's topology file, if there is one), which "
	"NCCL will normally choose, and the "
	"ports that it could borrow if that one failed, under the present settings. "
	"railweave doctor tries which it would take.\v"
	"Exit status: 0 fine, 1 no port is usable, a GPU fails or --nccl names no NCCL, 2 wrong "
	"usage.";

enum {
	JSON = RW_FIRST_LONG_KEY,
	NCCL
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "nccl", NCCL, "PATH", .doc = "the libnccl.so.2 that the job uses, or its folder" },
	{ "json", JSON, .doc = "print a report for programs" },
	{ 0 },
};

static const char *const distance_words[] = {
	[RW_DISTANCE_CARD] = "card",  [RW_DISTANCE_SWITCH] = "switch",
	[RW_DISTANCE_NUMA] = "numa",  [RW_DISTANCE_SYSTEM] = "system",
	[RW_DISTANCE_UNKNOWN] = NULL,
};

struct topo {
	const char *nccl; /* NULL: look for it */
	bool json, problem, names_clash;
	struct hwloc_topology *topology;
	struct rw_inventory inventory;
	struct rw_reach reaches[RW_MAX_GPUS];
	json_t *tree, *gpus, *ports, *skipped;
};

static void skip(struct topo *topo, const char *part, const struct rw_why *why, bool problem)
{
	json_object_set_new(topo->skipped, part, rw_json_text(why->text));
	topo->problem |= problem;
}

static void find_gpus_without_nvml(struct topo *topo)
{
	rw_pci_id found[RW_MAX_GPUS];

	topo->inventory.count = rw_tree_find_gpus(topo->topology, found, RW_MAX_GPUS);
	for (unsigned i = 0; i < topo->inventory.count; i++)
		topo->inventory.gpus[i] =
			(struct rw_gpu_info){ .index = i, .pci = found[i], .busy = -1 };
}

/* Only the ports' names depend on the release, so it is seldom worth the search. */
static void ask_nccl(struct topo *topo)
{
	struct rw_why why;
	void *library;
	int release;

	if (!topo->nccl && rw_ports_are_numbered_as_nccls())
		return;
	library = rw_job_nccl_open(topo->nccl, PYTHON_TIMEOUT, &why);
	release = rw_job_nccl_release(library);
	topo->names_clash = rw_names_clash_in(release);
	if (release != RW_UNKNOWN_RELEASE)
		return;
	rw_why_write(&why,
		     "NCCL's release is unknown (%s), so the job may have other names for the "
		     "ports. Name its libnccl.so.2 with --nccl PATH.",
		     library ? "it gives none" : dlerror());
	skip(topo, "nccl", &why, topo->nccl);
}

static void survey(struct topo *topo)
{
	const struct rw_nccl_file *file = rw_nccl_file();
	struct rw_why why;
	int err;

	rw_settings_load();
	if (rw_ports_open(&why))
		skip(topo, "ports", &why, true);
	topo->topology = rw_topology_handle(&why);
	if (!topo->topology)
		skip(topo, "hwloc", &why, false);
	err = rw_inventory_take(&topo->inventory, &why);
	if (err) {
		skip(topo, "nvml", &why, err == -EIO);
		find_gpus_without_nvml(topo);
	}
	if (file->state > RW_NCCL_FILE_READ) {
		rw_why_write(&why, "%s %s.", file->path, file->flaw.text);
		skip(topo, "topology_file", &why, false);
	}
	for (unsigned i = 0; i < topo->inventory.count; i++)
		topo->reaches[i].gpu = topo->inventory.gpus[i].pci;
	rw_reach_work_out(topo->reaches, topo->inventory.count);
	ask_nccl(topo);
}

static json_t *names_of(uint64_t ports)
{
	json_t *names = json_array();

	for (unsigned i = 0; i < rw_port_count(); i++) {
		if (ports >> i & 1)
			json_array_append_new(names, rw_json_text(rw_port_at(i)->name));
	}
	return names;
}

static void append_names(char *text, size_t size, const char *lead, uint64_t ports)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		if (ports >> i & 1) {
			rw_append(text, size, "%s %s", lead, rw_port_at(i)->name);
			lead = "";
		}
	}
}

static json_t *describe_reach(const struct rw_reach *reach)
{
	char text[1024] = "";

	if (!reach->home)
		return json_string("home port unknown");
	rw_append(text, sizeof(text), "home %s, %s", reach->home->name,
		  rw_distance_phrase(reach->distance));
	append_names(text, sizeof(text), "; may borrow", reach->borrowable);
	if (!reach->borrowable)
		rw_append(text, sizeof(text), "; no port to borrow");
	return rw_json_text(text);
}

static json_t *describe_gpu(const struct rw_gpu_info *gpu, const struct rw_reach *reach)
{
	char text[512] = "", pci[RW_PCI_TEXT_BYTES];
	json_t *details = json_array();

	rw_append(text, sizeof(text), "%s%s%s", rw_pci_text(gpu->pci, pci), *gpu->name ? ", " : "",
		  gpu->name);
	if (*gpu->failure)
		rw_append(text, sizeof(text), ", FAILED (%s)", gpu->failure);
	json_array_append_new(details, rw_json_text(text));
	json_array_append_new(details, describe_reach(reach));
	if (gpu->link_count)
		json_array_append_new(details,
				      json_string(rw_nvlinks_text(gpu, text, sizeof(text))));
	return details;
}

static void add_gpu(struct topo *topo, const struct rw_gpu_info *gpu, const struct rw_reach *reach)
{
	json_t *facts = rw_gpu_json(gpu);

	json_object_update_new(
		facts, json_pack("{s:o, s:s?, s:o, s:[]}", "home",
				 rw_json_text(reach->home ? reach->home->name : NULL),
				 "home_distance", distance_words[reach->distance], "borrowable",
				 names_of(reach->borrowable), "not_for_ll128"));
	json_array_append_new(topo->gpus, facts);
	rw_tree_add(topo->tree, topo->topology, gpu->pci,
		    json_pack("{s:s, s:o, s:o}", "kind", "gpu", "name",
			      json_sprintf("GPU %u", gpu->index), "details",
			      describe_gpu(gpu, reach)));
	topo->problem |= *gpu->failure != '\0';
}

static void add_port(struct topo *topo, const struct rw_port *port)
{
	const char *link_layer = rw_link_layer_name(port->initial.link_layer);
	const double speed = port->initial.speed / 1000.0;
	char pci[RW_PCI_TEXT_BYTES], name[RW_DEVICE_NAME_BYTES], details[256] = "";

	rw_port_device_name(port, topo->names_clash, name);
	rw_append(details, sizeof(details), "%s, %s, %g Gb/s", rw_pci_text(port->pci, pci),
		  link_layer, speed);
	if (strcmp(name, port->nic->name) != 0)
		rw_append(details, sizeof(details), ", %s to NCCL", name);
	json_array_append_new(topo->ports,
			      json_pack("{s:o, s:o, s:o, s:s, s:f}", "name",
					rw_json_text(port->name), "nccl_name", rw_json_text(name),
					"pci", rw_pci_json(port->pci), "link_layer", link_layer,
					"gbit_per_second", speed));
	rw_tree_add(topo->tree, topo->topology, port->pci,
		    json_pack("{s:s, s:o, s:[o]}", "kind", "port", "name", rw_json_text(port->name),
			      "details", rw_json_text(details)));
}

static const char *topology_file(void)
{
	return rw_nccl_file()->state == RW_NCCL_FILE_READ ? rw_nccl_file()->path : NULL;
}

static void print_left_out(void)
{
	const struct rw_left_out *port;
	unsigned unwired = 0;
	char line[2048];

	for (unsigned i = 0; rw_port_count() && (port = rw_left_out_at(i)); i++) {
		snprintf(line, sizeof(line), "Not used: %s %s.", port->name, port->reason);
		if (port->kind == RW_LEFT_OUT_DOWN && rw_port_is_unwired(port->name))
			unwired++;
		else
			puts(rw_text_make_printable(line));
	}
	if (unwired)
		printf("Not used: %u ports that are down alike on every card.\n", unwired);
}

static void print_text(const struct topo *topo)
{
	char line[2048];
	const char *part;
	json_t *reason;

	setlocale(LC_CTYPE, "");
	rw_tree_print(topo->tree);
	if (topology_file()) {
		snprintf(line, sizeof(line), "Home ports follow %s.", topology_file());
		puts(rw_text_make_printable(line));
	}
	print_left_out();
	json_object_foreach(topo->skipped, part, reason)
	{
		snprintf(line, sizeof(line), "Skipped %s: %s", part, json_string_value(reason));
		puts(rw_text_make_printable(line));
	}
}

static int show(struct topo *topo)
{
	json_t *report = rw_json_report("topo", FORMAT_VERSION);

	json_object_set_new(report, "gpus", topo->gpus = json_array());
	json_object_set_new(report, "ports", topo->ports = json_array());
	json_object_set_new(report, "tree", topo->tree = rw_tree_create(rw_host_name()));
	json_object_set_new(report, "skipped", topo->skipped = json_object());

	json_object_set_new(report, "topology_file", rw_json_text(topology_file()));
	survey(topo);
	for (unsigned i = 0; i < topo->inventory.count; i++)
		add_gpu(topo, &topo->inventory.gpus[i], &topo->reaches[i]);
	for (unsigned i = 0; i < rw_port_count(); i++)
		add_port(topo, rw_port_at(i));
	if (topo->json) {
		topo->problem |= rw_json_print(report) != 0;
	} else {
		print_text(topo);
		json_decref(report);
	}
	rw_topology_unload();
	rw_ports_close();
	return topo->problem ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct topo *topo = state->input;

	if (key == JSON)
		topo->json = true;
	else if (key == NCCL)
		topo->nccl = arg;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp argp = { option_table, parse_option, .doc = help };

int rw_cmd_topo(int argc, char **argv)
{
	static struct topo topo;

	rw_cli_parse(&argp, 0, argc, argv, &topo);
	return show(&topo);
}
