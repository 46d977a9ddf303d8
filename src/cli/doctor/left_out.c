#include "cli/doctor/left_out.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "base/sysfs.h"
#include "cli/topo/unwired.h"

#define GID_SLOTS 256
#define EXAMPLES 8

static const struct left_out_kind {
	const char *id;
	enum rw_severity severity;
	const char *fix;
} kinds[] = {
	[RW_LEFT_OUT_SETTING] = { "port-not-selected", RW_SEVERITY_NOTE, NULL },
	[RW_LEFT_OUT_CANNOT_OPEN] = { "port-cannot-open", RW_SEVERITY_WARNING,
				      "Mend what is named, or leave it out with NCCL_IB_HCA." },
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
				"Mend what is named, or leave it out with NCCL_IB_HCA." },
};

static const struct left_out_kind unwired = {
	"port-unwired",
	RW_SEVERITY_NOTE,
	"Nothing, if the platform leaves them so. If one of these should carry data on every card, "
	"look at the switch that they share.",
};

/* Whoever names a port means it to work. */
static bool is_unwired(const struct rw_left_out *port)
{
	const char *colon = strrchr(port->name, ':');
	const struct rw_name_entry *entry;
	char nic[RW_PORT_NAME_BYTES];
	struct rw_name_list list;

	if (port->kind != RW_LEFT_OUT_DOWN || !rw_port_is_unwired(port->name))
		return false;
	snprintf(nic, sizeof(nic), "%.*s", (int)(colon - port->name), port->name);
	rw_name_list_parse(rw_settings.hca, &list);
	entry = rw_name_list_find(&list, nic, (int)strtol(colon + 1, NULL, 10));
	return !entry || entry->port == RW_ANY_PORT;
}

static int read_nic(const struct rw_left_out *port, const char *file, char text[32])
{
	return rw_sysfs_read(text, 32, RW_SYSFS_NICS "/%.*s/%s", (int)strcspn(port->name, ":"),
			     port->name, file);
}

/* An Ethernet port keeps a GID while it is down, but only its own namespace can read that. */
bool rw_left_out_is_elsewhere(const struct rw_left_out *port)
{
	char text[32], file[48];

	if (read_nic(port, "ports/1/link_layer", text) || strcmp(text, "Ethernet") != 0)
		return false;
	for (int slot = 0; slot < GID_SLOTS; slot++) {
		int err;

		snprintf(file, sizeof(file), "ports/1/gid_attrs/types/%d", slot);
		err = read_nic(port, file, text);
		if (err != -EINVAL)
			return err == -ENOENT && slot;
	}
	return true;
}

/* Only a virtual function is let off for being down: a card that has lost its interface has failed.
 */
static bool is_anothers(const struct rw_left_out *port)
{
	char text[32];

	return (port->kind == RW_LEFT_OUT_CANNOT_OPEN ||
		(port->kind == RW_LEFT_OUT_DOWN && !read_nic(port, "device/physfn/class", text))) &&
	       rw_left_out_is_elsewhere(port);
}

static const struct left_out_kind *kind_of(const struct rw_left_out *port)
{
	if (is_anothers(port))
		return &kinds[RW_LEFT_OUT_NO_GID];
	return is_unwired(port) ? &unwired : &kinds[port->kind];
}

void rw_report_left_out(struct rw_check *check)
{
	json_t *list = json_array();
	const struct rw_left_out *port;
	unsigned unwired_count = 0;
	char examples[160] = "";

	for (unsigned i = 0; (port = rw_left_out_at(i)); i++) {
		const struct left_out_kind *kind = kind_of(port);

		json_array_append_new(list, json_pack("{s:o, s:s, s:o}", "name",
						      rw_json_text(port->name), "id", kind->id,
						      "reason", rw_json_text(port->reason)));
		if (kind == &unwired) {
			if (unwired_count++ < EXAMPLES)
				rw_append(examples, sizeof(examples), "%s%s", *examples ? ", " : "",
					  port->name);
		} else if (port->kind == RW_LEFT_OUT_NO_PROVIDER ||
			   port->kind == RW_LEFT_OUT_NOT_LISTED) { /* these come by the hostful */
			rw_check_find_for(check, port->name, kind->severity, kind->id, kind->fix,
					  "not used, as it %s.", port->reason);
		} else if (kind->fix) {
			rw_check_find(check, kind->severity, kind->id, kind->fix,
				      "Not used: %s %s.", port->name, port->reason);
		} else {
			rw_check_line(check, "Not used: %s %s.", port->name, port->reason);
		}
	}
	if (unwired_count)
		rw_check_find(check, unwired.severity, unwired.id, unwired.fix,
			      "Not used: %u ports that are down alike on every card (%s%s).",
			      unwired_count, examples, unwired_count > EXAMPLES ? ", ..." : "");
	rw_check_fact(check, "left_out", list);
}
