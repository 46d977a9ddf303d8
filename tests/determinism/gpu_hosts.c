#include "determinism/gpu_hosts.h"

#include <string.h>

#define ON_SWITCHES                                  \
	" nic n{n} count=2 numa=0 pcie_switch={n}\n" \
	" nic n{n+2} count=2 numa=1 pcie_switch={n+2}\n"

static const struct gpu_host hosts[] = {
	{ .name = "hgx",
	  .network = "switch rail count=8\nswitch storage\n"
		     "router rail0 rail1 rail2 rail3 rail4 rail5 rail6 rail7\n",
	  .nics = " nic n{n} count=4 numa=0 pcie_switch={n} switch=rail{n} ip=198.18.{n}.{h+1}/24\n"
		  " nic n{n+4} count=4 numa=1 pcie_switch={n+4} switch=rail{n+4} "
		  "ip=198.18.{n+4}.{h+1}/24\n"
		  " nic n8 numa=0 pcie_switch=0 switch=storage rate=100G ip=192.0.2.{h+1}/24\n"
		  " nic n9 numa=1 switch=storage rate=100G ip=192.0.2.{h+101}/24\n",
	  .gpus = { "count=4 numa=0 pcie_switch={n} flush=far",
		    "count=4 numa=1 pcie_switch={n+4} flush=far" },
	  .nic_count = 10,
	  .homes = 8 },
	{ .name = "no-hwloc",
	  .nics = ON_SWITCHES,
	  .gpus = { "count=2 numa=0 pcie_switch={n} flush=far" },
	  .nic_count = 4,
	  .homes = 2,
	  .lacks_hwloc = true },
	{ .name = "numa",
	  .nics = " nic n{n} count=3 numa={n} pcie_switch={n}\n",
	  .gpus = { "count=3 numa={n} pcie_switch={n} flush=far" },
	  .nic_count = 3,
	  .homes = 3 },
	{ .name = "grace",
	  .nics = ON_SWITCHES,
	  .gpus = { "count=2 numa=0 c2c=yes tear=numa flush=never" },
	  .nic_count = 4,
	  .homes = 2,
	  .has_near_spare = true },
	{ .name = "flush",
	  .nics = ON_SWITCHES,
	  .gpus = { "count=2 numa=0 pcie_switch={n} flush=always" },
	  .nic_count = 4,
	  .homes = 2,
	  .needs_flush = true },
	{ .name = "data-direct",
	  .nics = " nic n{n} count=2 numa=0 data_direct=0000:e{n}:00.0 data_direct_switch=gpu{n}\n"
		  " nic n{n+2} count=2 numa=1 data_direct=0000:e{n+2}:00.0 "
		  "data_direct_switch=gpu{n+2}\n",
	  .gpus = { "count=2 numa=0 pcie_switch=gpu{n} c2c=yes tear=numa flush=far",
		    "count=2 numa=1 pcie_switch=gpu{n+2} c2c=yes tear=numa flush=far" },
	  .nic_count = 4,
	  .homes = 4,
	  .data_direct = true,
	  .has_near_spare = true },
	{ .name = "blind-spare",
	  .nics = " nic n0 numa=0 pcie_switch=0\n nic n1 numa=0 pcie_switch=1\n"
		  " nic n2 numa=1 pcie_switch=2\n",
	  .gpus = { "numa=0 pcie_switch=0 flush=far" },
	  .nic_count = 4,
	  .homes = 1,
	  .blind_nic = 3 },
};

static struct end_plan home;
static bool needs_flush;

const struct gpu_host *gpu_host_named(const char *name)
{
	char names[128] = "";

	for (size_t i = 0; i < RW_ARRAY_SIZE(hosts); i++) {
		if (!strcmp(hosts[i].name, name))
			return &hosts[i];
		rw_append(names, sizeof(names), " %s", hosts[i].name);
	}
	world_fail("there is no GPU host \"%s\"; choose from:%s", name, names);
}

void gpu_hosts_begin(const struct gpu_host *host, const struct gpu_setup *setup)
{
	const bool peermem = setup->memory == GPU_PEERMEM;
	char text[2048] = "fabric 1\n";

	rw_append(text, sizeof(text), "%s%sdefaults %s\nhost h count=2 peermem=%s %s\n%s",
		  setup->fabric_lines, host->network ? host->network : "", setup->nic_options,
		  peermem ? "yes" : "no", setup->host_options ? setup->host_options : "",
		  host->nics);
	if (host->blind_nic)
		rw_append(text, sizeof(text), " nic n%d numa=0 pcie_switch=0 gpu_access=%s\n",
			  host->blind_nic, setup->refuses ? "refused" : "broken");
	for (size_t i = 0; i < RW_ARRAY_SIZE(host->gpus) && host->gpus[i]; i++) {
		rw_append(text, sizeof(text), " gpu %s", host->gpus[i]);
		if (setup->hold != FOREVER)
			rw_append(text, sizeof(text), " hold=%luns", setup->hold);
		rw_append(text, sizeof(text), "\n");
	}
	job_begin(text, "");
	machine_equip(host->name, text);
	machine = (struct machine){ .lacks_hwloc = host->lacks_hwloc,
				    .lacks_peermem = !peermem,
				    .gpu = setup->gpu };
	home = (struct end_plan){ .dev = setup->gpu,
				  .memory = setup->memory,
				  .gpu = setup->gpu,
				  .maps_for_pcie = host->data_direct };
	needs_flush = host->needs_flush;
}

struct channel *gpu_hosts_connect(int from, const struct channel_plan *plan)
{
	struct end_plan ends[2] = { home, home };
	struct channel_plan own = *plan;

	ends[SENDER].process = from;
	ends[RECEIVER].process = !from;
	own.flushes = needs_flush;
	return channel_add(&own, ends);
}
