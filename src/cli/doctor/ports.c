/* The ports that the plugin would use, and why it would leave out the others. */
#include <errno.h>
#include <stdlib.h>

#include "base/drain_files.h"
#include "base/settings.h"
#include "cli/doctor/port_facts.h"
#include "cli/inventory.h"
#include "cli/topo/reach.h"

static const struct left_out_kind {
	const char *id;
	enum rw_severity severity;
	const char *fix;
} kinds[] = {
	[RW_LEFT_OUT_SETTING] = { "port-not-selected", RW_SEVERITY_NOTE, NULL },
	[RW_LEFT_OUT_CANNOT_OPEN] = { "port-cannot-open", RW_SEVERITY_WARNING,
				      "Give the job access to it, or leave it out with "
				      "NCCL_IB_HCA." },
	[RW_LEFT_OUT_DOWN] = { "port-down", RW_SEVERITY_WARNING,
			       "Bring it up before the job starts, or leave it out with "
			       "NCCL_IB_HCA." },
	[RW_LEFT_OUT_NO_GID] = { "port-no-gid", RW_SEVERITY_NOTE,
				 "If it is meant for this job, bring its interface up in this "
				 "network namespace and give it an address." },
	[RW_LEFT_OUT_LINK_LAYER] = { "port-link-layer", RW_SEVERITY_NOTE,
				     "Nothing, if it is for storage or management." },
	[RW_LEFT_OUT_SWITCH_MANAGEMENT] = { "port-switch-management", RW_SEVERITY_NOTE,
					    "Nothing, if the job has another NIC." },
	[RW_LEFT_OUT_NOT_ACTIVE] = { "port-down", RW_SEVERITY_WARNING,
				     "Bring it up before the job starts, or leave it out with "
				     "NCCL_IB_HCA." },
	[RW_LEFT_OUT_TRANSPORT] = { "port-transport", RW_SEVERITY_NOTE,
				    "Nothing, if the job has another NIC." },
	[RW_LEFT_OUT_NO_PROVIDER] = { "port-no-provider", RW_SEVERITY_WARNING,
				      "See that ibv_devices lists it, where the job runs." },
	[RW_LEFT_OUT_NOT_LISTED] = { "port-not-listed", RW_SEVERITY_NOTE,
				     "Nothing, unless it is meant for this job." },
	[RW_LEFT_OUT_LIMIT] = { "port-limit", RW_SEVERITY_WARNING,
				"Name the ports that the job needs in NCCL_IB_HCA." },
	[RW_LEFT_OUT_OTHER] = { "port-failed", RW_SEVERITY_WARNING,
				"Reset or replace the NIC, or leave it out with NCCL_IB_HCA." },
};

static void report_left_out(struct rw_check *check)
{
	json_t *list = json_array();
	const struct rw_left_out *port;

	for (unsigned i = 0; (port = rw_left_out_at(i)); i++) {
		const struct left_out_kind *kind = &kinds[port->kind];

		json_array_append_new(list, json_pack("{s:o, s:s, s:o}", "name",
						      rw_json_text(port->name), "id", kind->id,
						      "reason", rw_json_text(port->reason)));
		if (kind->fix)
			rw_check_find(check, kind->severity, kind->id, kind->fix,
				      "Not used: %s %s.", port->name, port->reason);
		else
			rw_check_line(check, "Not used: %s %s.", port->name, port->reason);
	}
	rw_check_fact(check, "left_out", list);
}

static void compare_ports(struct rw_check *check)
{
	const struct rw_port *fastest = rw_port_at(0), *port;

	for (unsigned i = 1; (port = rw_port_at(i)); i++) {
		if (port->initial.speed > fastest->initial.speed)
			fastest = port;
	}
	for (unsigned i = 0; (port = rw_port_at(i)); i++) {
		if (port->initial.link_layer != fastest->initial.link_layer)
			rw_check_find(
				check, RW_SEVERITY_WARNING, "link-layers-mixed",
				"Name ports of one kind in NCCL_IB_HCA, the same on every host.",
				"%s is %s and %s is %s, and the two cannot be paired.", port->name,
				rw_link_layer_name(port->initial.link_layer), fastest->name,
				rw_link_layer_name(fastest->initial.link_layer));
		else if (port->initial.speed < fastest->initial.speed)
			rw_check_find(check, RW_SEVERITY_WARNING, "port-slower",
				      "Check its cable and switch port. If it is for storage or "
				      "management, leave it out with NCCL_IB_HCA.",
				      "%s runs at %g Gb/s, and %s at %g Gb/s.", port->name,
				      port->initial.speed / 1000.0, fastest->name,
				      fastest->initial.speed / 1000.0);
	}
}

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
			"no-hwloc", "Install hwloc 2 (libhwloc15, or hwloc-libs).",
			"PCI distances are unknown, so %s. %s",
			by_distance
				? "NCCL_RAILWEAVE_BORROW lets GPU memory borrow no port"
				: "a failover cannot prefer a near port, and always stages LL128",
			why.text);
}

/* Where nothing tells which port is nearest, the GPUs take them in turn. */
static json_t *find_homes(const struct rw_check *check)
{
	json_t *gpus = rw_check_known_gpus(check);
	const unsigned count = (unsigned)RW_MIN(json_array_size(gpus), RW_MAX_GPUS);
	struct rw_reach reaches[RW_MAX_GPUS];

	for (unsigned i = 0; i < count; i++)
		reaches[i].gpu = rw_pci_parse(
			json_string_value(json_object_get(json_array_get(gpus, i), "pci")));
	rw_reach_work_out(reaches, count);
	for (unsigned i = 0; i < count; i++) {
		const struct rw_port *home = reaches[i].home;

		json_object_update_new(json_array_get(gpus, i),
				       json_pack("{s:i, s:b}", "port_index",
						 home ? home->index : i % rw_port_count(),
						 "guessed", !home));
	}
	return gpus;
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
	rw_check_find(check, RW_SEVERITY_PROBLEM, "no-port",
		      err == -ECANCELED ? "Unset NCCL_IB_DISABLE."
					: "Mend the cause given. To try Railweave with no RDMA "
					  "hardware, use railweave sim.",
		      "%s Unless NCCL_NET=Railweave forbids it, NCCL will use sockets.",
		      rw_left_out_count() ? "No RDMA port is usable." : why->text);
}

void rw_check_ports(struct rw_check *check)
{
	const bool gpus_exist = json_array_size(rw_check_recall(check, "gpus", "gpus")) ||
				json_array_size(rw_check_recall(check, "cuda", "devices"));
	const bool simulated = getenv("RAILWEAVE_SIM_DIR");
	json_t *used = json_array();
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
	if (err)
		report_no_port(check, err, &why);
	else
		check_hwloc(check, gpus_exist);
	for (unsigned i = 0; i < rw_port_count(); i++)
		json_array_append_new(used, rw_examine_port(check, rw_port_at(i), gpus_exist));
	rw_check_fact(check, "used", used);
	rw_check_fact(check, "homes", rw_port_count() ? find_homes(check) : json_array());
	rw_check_fact(check, "borrowing_off", rw_json_text(setting_against_borrowing()));
	rw_check_fact(check, "peer_memory_module", rw_json_text(rw_peer_memory_module()));
	compare_ports(check);
	report_left_out(check);
	check_drains(check);
	rw_check_setting_notes(check, earlier_notes);
}
