/* Reads a port's GID table and chooses from it. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/settings.h"
#include "device/internal.h"
#include "dl/verbs.h"

/* A queue pair's address holds the index in 8 bits. */
#define MAX_SLOTS 256

struct entry {
	struct rw_gid gid;
	bool foreign; /* it seems to belong to another network namespace */
};

struct table {
	struct entry entries[MAX_SLOTS];
	unsigned count;
};

/* The weightiest first. The highest sum wins, and of equals the lowest index. */
enum merit {
	OURS = 16,
	IN_RANGE = 8,
	ROUTABLE = 4,
	RIGHT_FAMILY = 2,
	RIGHT_VERSION = 1,
};

/* False for a hole. */
static bool read_gid(const struct rw_port *port, int index, struct rw_gid *gid)
{
	union ibv_gid raw = { .raw = { 0 } };

	if (rw_verbs.query_gid(port->nic->context, port->number, index, &raw))
		return false;
	*gid = (struct rw_gid){ .index = (uint16_t)index };
	memcpy(gid->raw, raw.raw, sizeof(gid->raw));
	/* Some drivers fill unused slots with the bare subnet prefix. */
	return raw.global.interface_id != 0;
}

static void read_version(const struct rw_port *port, struct entry *entry)
{
	struct ibv_gid_entry details;
	char type[32];
	int err = rw_sysfs_read(type, sizeof(type), RW_SYSFS_NICS "/%s/ports/%u/gid_attrs/types/%u",
				port->nic->name, port->number, entry->gid.index);

	entry->foreign = err == -EINVAL;
	if (strstr(type, "RoCE v"))
		entry->gid.roce_version = strstr(type, "v2") ? 2 : 1;
	else if (rw_verbs.query_gid_ex &&
		 !rw_verbs.query_gid_ex(port->nic->context, port->number, entry->gid.index,
					&details, 0, sizeof(details)))
		entry->gid.roce_version = details.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
}

static void read_table(const struct rw_port *port, int slots, struct table *table)
{
	table->count = 0;
	for (int index = 0; index < RW_MIN(slots, MAX_SLOTS); index++) {
		struct entry *entry = &table->entries[table->count];

		if (read_gid(port, index, &entry->gid)) {
			read_version(port, entry);
			table->count++;
		}
	}
}

static int wanted_family(void)
{
	return rw_settings.address_family ? rw_settings.address_family
					  : rw_settings.address_range.family;
}

static unsigned merits(const struct entry *entry)
{
	const struct rw_address_range *range = &rw_settings.address_range;
	const struct rw_gid *gid = &entry->gid;
	bool routable = !rw_gid_is_link_local(gid);
	/* With v1 the MAC is read from a link-local address, so that works without IPv6. */
	int version = rw_settings.roce_version ? rw_settings.roce_version : routable ? 2 : 1;
	bool in_range = !range->family || rw_gid_in_prefix(gid, range->address,
							   range->family == AF_INET, range->bits);

	return (entry->foreign ? 0U : OURS) | (in_range ? IN_RANGE : 0U) |
	       (routable ? ROUTABLE : 0U) |
	       (rw_gid_is_ipv4(gid) == (wanted_family() != AF_INET6) ? RIGHT_FAMILY : 0U) |
	       (gid->roce_version == version ? RIGHT_VERSION : 0U);
}

/* The name of a setting that rules this entry out; NULL if none does. */
static const char *ruled_out_by(const struct entry *entry)
{
	unsigned has = merits(entry);

	if (!(has & IN_RANGE))
		return "NCCL_IB_ADDR_RANGE";
	if (rw_settings.address_family && !(has & RIGHT_FAMILY))
		return "NCCL_IB_ADDR_FAMILY";
	if (rw_settings.roce_version && entry->gid.roce_version && !(has & RIGHT_VERSION))
		return "NCCL_IB_ROCE_VERSION_NUM";
	return NULL;
}

static bool adds_a_network(const struct entry *entry, const struct rw_port_status *status)
{
	if (entry->foreign || rw_gid_is_link_local(&entry->gid) || ruled_out_by(entry))
		return false;
	for (unsigned i = 0; i < status->gid_count; i++)
		if (rw_gids_share_subnet(&entry->gid, &status->gids[i]))
			return false;
	return true;
}

/* With besides, only among those that lead somewhere that its GIDs do not. */
static const struct entry *best_entry(const struct table *table,
				      const struct rw_port_status *besides)
{
	const struct entry *best = NULL;

	for (const struct entry *entry = table->entries; entry < table->entries + table->count;
	     entry++)
		if ((!besides || adds_a_network(entry, besides)) &&
		    (!best || merits(entry) > merits(best)))
			best = entry;
	return best;
}

static const struct entry *entry_at(const struct table *table, int index)
{
	for (unsigned i = 0; i < table->count; i++)
		if (table->entries[i].gid.index == index)
			return &table->entries[i];
	return NULL;
}

static const struct entry *entry_with(const struct table *table, const uint8_t *address,
				      int version)
{
	for (unsigned i = 0; i < table->count; i++) {
		const struct rw_gid *gid = &table->entries[i].gid;

		if (!memcmp(gid->raw, address, sizeof(gid->raw)) && gid->roce_version == version)
			return &table->entries[i];
	}
	return NULL;
}

static void add(struct rw_port_status *status, const struct entry *entry)
{
	if (entry && status->gid_count < RW_MAX_GIDS)
		status->gids[status->gid_count++] = entry->gid;
}

/* An address returns some time after its link, and at any index. Lesser ones are no substitute. */
static const struct entry *find_again(const struct table *table, const struct rw_gid *before)
{
	const struct entry *found = entry_with(table, before->raw, before->roce_version);
	const struct entry old = { .gid = *before };
	unsigned needed = merits(&old) & (IN_RANGE | ROUTABLE);

	if (found)
		return found;
	found = entry_at(table, rw_settings.gid_index);
	if (!found || (merits(found) & needed) != needed)
		found = best_entry(table, NULL);
	return found && (merits(found) & needed) == needed ? found : NULL;
}

static void warn_if_not_as_asked(struct rw_port *port, const struct table *table,
				 const struct entry *chosen)
{
	const char *unmet = ruled_out_by(chosen);
	int asked = rw_settings.gid_index;
	char text[RW_GID_TEXT_BYTES];

	rw_gid_text(&chosen->gid, text);
	if (asked == chosen->gid.index) {
		if (unmet && rw_port_should_warn(port, RW_WARNED_GID_FILTER))
			rw_settings_note(
				RW_NOTE_DOUBTFUL, unmet,
				"%s is ignored on %s, as NCCL_IB_GID_INDEX=%d names a GID that "
				"does not fit it (%s). Unset one of them.",
				unmet, port->name, asked, text);
		return;
	}
	if (asked >= 0 && rw_port_should_warn(port, RW_WARNED_GID_INDEX))
		rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_GID_INDEX",
				 "NCCL_IB_GID_INDEX=%d, but GID %d of %s %s. Using GID %u (%s). "
				 "Indices differ between hosts and over time: unset it, and use "
				 "NCCL_IB_ADDR_RANGE to name a network.",
				 asked, asked, port->name,
				 entry_at(table, asked) ? "has changed" : "is empty",
				 chosen->gid.index, text);
	if (unmet && rw_port_should_warn(port, RW_WARNED_GID_FILTER))
		rw_settings_note(RW_NOTE_DOUBTFUL, unmet,
				 "%s has no GID that fits %s. Using GID %u (%s). Correct the "
				 "setting, or leave the port out with NCCL_IB_HCA.",
				 port->name, unmet, chosen->gid.index, text);
}

static void choose_for_roce(struct rw_port *port, int slots, struct rw_port_status *status)
{
	const struct entry *chosen;
	const struct entry *asked;
	struct table table;

	read_table(port, slots, &table);
	asked = entry_at(&table, rw_settings.gid_index);
	if (port->initial.gid_count)
		chosen = find_again(&table, &port->initial.gids[0]);
	else
		chosen = asked ? asked : best_entry(&table, NULL);
	if (!chosen)
		return;
	add(status, chosen);
	warn_if_not_as_asked(port, &table, chosen);

	/* An index that means an address on other hosts may be a link-local entry here. */
	if (chosen == asked && !rw_gid_is_link_local(&chosen->gid))
		return;
	/* On the hosts where the index is right, it may mean either version. */
	if (rw_settings.gid_index >= 0 && chosen != asked && !rw_settings.roce_version)
		add(status, entry_with(&table, chosen->gid.raw, 3 - chosen->gid.roce_version));
	while (status->gid_count < RW_MAX_GIDS && (chosen = best_entry(&table, status)))
		add(status, chosen);
}

static void choose_for_infiniband(struct rw_port *port, int slots, struct rw_port_status *status)
{
	struct rw_gid *gid = &status->gids[0];
	int routable = rw_settings.flid_gid_index;

	if ((routable < slots && read_gid(port, routable, gid) && rw_gid_floating_lid(gid)) ||
	    read_gid(port, 0, gid))
		status->gid_count = 1;
}

void rw_port_choose_gids(struct rw_port *port, int slots, struct rw_port_status *status)
{
	if (status->link_layer == IBV_LINK_LAYER_INFINIBAND)
		choose_for_infiniband(port, slots, status);
	else
		choose_for_roce(port, slots, status);
}

const char *rw_port_find_barred_gid(const struct rw_port *port, const struct rw_gid *peer,
				    struct rw_gid *gid)
{
	const struct entry *best = NULL, *asked;
	struct table table;

	read_table(port, port->gid_slots, &table);
	for (const struct entry *entry = table.entries; entry < table.entries + table.count;
	     entry++)
		if (!entry->foreign && rw_gids_compatible(&entry->gid, peer) &&
		    rw_gids_share_subnet(&entry->gid, peer) &&
		    (!best || merits(entry) > merits(best)))
			best = entry;
	asked = entry_at(&table, rw_settings.gid_index);
	if (!best || (asked && rw_gids_compatible(&asked->gid, peer) &&
		      rw_gids_share_subnet(&asked->gid, peer)))
		return NULL;
	*gid = best->gid;
	return asked && !rw_gid_is_link_local(&asked->gid) ? "NCCL_IB_GID_INDEX"
							   : ruled_out_by(best);
}
