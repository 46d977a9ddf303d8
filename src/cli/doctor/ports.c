/* Opens the ports as the plugin would, and has them examined. */
#include <errno.h>
#include <stdlib.h>

#include "base/drain_files.h"
#include "base/settings.h"
#include "cli/doctor/left_out.h"
#include "cli/doctor/port_facts.h"
#include "cli/nccl_conf.h"
#include "dl/hwloc.h"

static void check_hwloc(struct rw_check *check, bool gpus_exist)
{
	const bool by_distance =
		rw_settings.borrow == RW_BORROW_SWITCH || rw_settings.borrow == RW_BORROW_NUMA;
	struct rw_why why;
	bool loaded = rw_topology_handle(&why);

	rw_check_fact(check, "hwloc", json_boolean(loaded));
	if (!loaded)
		rw_check_find(
			check,
			by_distance && gpus_exist && rw_port_count() > 1 ? RW_SEVERITY_WARNING
									 : RW_SEVERITY_NOTE,
			"no-hwloc",
			rw_library_bound(&rw_hwloc_library)
				? "Use an hwloc 2 whose lstopo can read this machine."
				: "Install hwloc 2 (libhwloc15, or hwloc-libs).",
			"PCI distances are unknown, so %s. %s",
			by_distance
				? "NCCL_RAILWEAVE_BORROW lets GPU memory borrow no port"
				: "a failover cannot prefer a near port, and always stages LL128",
			why.text);
}

static const char *setting_against_borrowing(void)
{
	if (!rw_settings.recovery)
		return "NCCL_RAILWEAVE_RECOVERY";
	return rw_settings.borrow == RW_BORROW_NONE ? "NCCL_RAILWEAVE_BORROW" : NULL;
}

static int report_drain(const struct rw_drain *drain, void *argument, struct rw_why *why)
{
	struct rw_check *check = argument;

	(void)why;
	rw_check_find(check, RW_SEVERITY_WARNING, "port-drained",
		      "When the work on it is done, run railweave drain --undo as that user.",
		      "%s is drained by user %u, so jobs avoid it.", drain->port,
		      (unsigned)drain->owner);
	json_array_append_new(json_object_get(check->facts, "drained"), rw_json_text(drain->port));
	return 0;
}

static void check_drains(struct rw_check *check)
{
	struct rw_why why;

	rw_check_step(check, "the folder of drains (NCCL_RAILWEAVE_DIR)");
	rw_check_fact(check, "drained", json_array());
	rw_drain_files_list(rw_settings.dir, RW_OBEYED_FOLDERS, report_drain, check, &why);
}

static void report_no_port(struct rw_check *check, int err, const struct rw_why *why)
{
	struct rw_why fix;

	if (err == -ECANCELED)
		rw_why_write(&fix, "Remove NCCL_IB_DISABLE from %s.",
			     rw_nccl_conf_place("NCCL_IB_DISABLE"));
	else
		rw_why_write(&fix, "Mend the cause given. To try Railweave with no RDMA hardware, "
				   "use railweave sim.");
	rw_check_find(check, RW_SEVERITY_PROBLEM, "no-port", fix.text, "%s %s",
		      rw_left_out_count() ? "No RDMA port is usable." : why->text,
		      rw_fallback_is_forbidden()
			      ? "With NCCL_NET=Railweave, a job will fail to start."
			      : "NCCL will use another network, most likely sockets.");
}

static void examine_ports(struct rw_check *check)
{
	static struct rw_gpus gpus;
	json_t *used = json_array();

	rw_topology_load();
	rw_gpus_survey(check, &gpus);
	check_hwloc(check, gpus.count);
	for (unsigned i = 0; i < rw_port_count(); i++)
		json_array_append_new(used, rw_examine_port(check, &gpus, rw_port_at(i)));
	rw_check_fact(check, "used", used);
	rw_check_gpudirect(check, &gpus);
	rw_compare_ports(check, &gpus);
}

void rw_check_ports(struct rw_check *check)
{
	const bool simulated = getenv("RAILWEAVE_SIM_DIR");
	unsigned earlier_notes = 0;
	struct rw_why why;
	int err;

	rw_check_fact(check, "simulated", json_boolean(simulated));
	if (simulated)
		rw_check_line(check, "These ports are simulated, and so are the rates below.");
	rw_settings_load();
	while (rw_settings_note_at(earlier_notes))
		earlier_notes++;
	err = rw_ports_open(&why);
	rw_check_fact(check, "used", json_array());
	rw_check_fact(check, "homes", json_array());
	if (err)
		report_no_port(check, err, &why);
	else
		examine_ports(check);
	rw_check_fact(check, "borrowing_off", rw_json_text(setting_against_borrowing()));
	rw_check_fact(check, "peer_memory_module", rw_json_text(rw_peer_memory_module()));
	rw_report_left_out(check);
	check_drains(check);
	rw_check_setting_notes(check, earlier_notes);
}
