/* InfiniBand partitions. Two ports talk if they share one and at least one is a full member. */
#include <endian.h>

#include "base/settings.h"
#include "device/internal.h"
#include "dl/verbs.h"

#define FULL_MEMBER 0x8000
#define PARTITION 0x7fff
#define ANY_PARTITION 0

/* 0 for an empty slot. */
static uint16_t read_pkey(const struct rw_port *port, int index)
{
	__be16 pkey = 0;

	if (rw_verbs.query_pkey(port->nic->context, port->number, index, &pkey))
		return 0;
	return be16toh(pkey) & PARTITION ? be16toh(pkey) : 0;
}

static int count_slots(struct rw_port *port)
{
	struct rw_port_status status;
	struct rw_port_facts facts;

	return rw_port_read(port, &status, &facts) ? 0 : facts.pkey_slots;
}

/* The index of the first full membership, else of the first limited one, else -1. */
static int find(const struct rw_port *port, int slots, int partition)
{
	int limited = -1;

	for (int index = 0; index < slots; index++) {
		uint16_t pkey = read_pkey(port, index);

		if (!pkey || (partition != ANY_PARTITION && (pkey & PARTITION) != partition))
			continue;
		if (pkey & FULL_MEMBER)
			return index;
		if (limited < 0)
			limited = index;
	}
	return limited;
}

/* The name of the setting that chooses the key; NULL if none does. */
static const char *deciding_setting(void)
{
	if (rw_settings.pkey_value > 0)
		return "NCCL_IB_PKEY_VALUE";
	return rw_settings.pkey_index >= 0 ? "NCCL_IB_PKEY" : NULL;
}

/* -1 if nothing was asked for, or the table lacks it. */
static int asked_index(const struct rw_port *port, int slots)
{
	int index = rw_settings.pkey_index;

	if (rw_settings.pkey_value > 0)
		return find(port, slots, rw_settings.pkey_value & PARTITION);
	return index >= 0 && index < slots && read_pkey(port, index) ? index : -1;
}

static void report_own_choice(struct rw_port *port, const struct rw_port_status *status)
{
	const char *setting = deciding_setting();
	struct rw_why table = { "" };

	if ((!setting && !status->pkey_index) || !rw_port_should_warn(port, RW_WARNED_PKEY))
		return;
	rw_port_list_pkeys(port, &table);
	if (setting)
		rw_settings_note(
			RW_NOTE_DOUBTFUL, setting,
			"%s names no P_Key of %s, whose table is %.300s. Using 0x%04x at "
			"index %u. NCCL_IB_PKEY takes an index and NCCL_IB_PKEY_VALUE a key.",
			setting, port->name, table.text, status->pkey, status->pkey_index);
	else
		rw_info("%s uses P_Key 0x%04x at index %u, as index 0 is no full membership (%s). "
			"NCCL_IB_PKEY chooses another.",
			port->name, status->pkey, status->pkey_index, table.text);
}

void rw_port_choose_pkey(struct rw_port *port, int slots, struct rw_port_status *status)
{
	int asked = asked_index(port, slots);
	int index = asked >= 0 ? asked : find(port, slots, ANY_PARTITION);

	status->pkey_index = (uint16_t)RW_MAX(index, 0);
	status->pkey = read_pkey(port, status->pkey_index);
	if (asked < 0)
		report_own_choice(port, status);
}

static bool can_talk(uint16_t a, uint16_t b)
{
	return (a & PARTITION) == (b & PARTITION) && ((a | b) & FULL_MEMBER);
}

void rw_port_match_pkey(struct rw_port *port, uint16_t peer, uint16_t *pkey, uint16_t *index)
{
	uint16_t other;
	int slots;
	int found;

	if (!(peer & PARTITION) || can_talk(*pkey, peer))
		return;
	slots = count_slots(port);
	if (asked_index(port, slots) >= 0)
		return;
	found = find(port, slots, peer & PARTITION);
	other = found < 0 ? 0 : read_pkey(port, found);
	if (can_talk(other, peer)) {
		*pkey = other;
		*index = (uint16_t)found;
	}
}

unsigned rw_port_count_pkeys(struct rw_port *port)
{
	unsigned count = 0;

	for (int index = count_slots(port); index--;)
		count += read_pkey(port, index) != 0;
	return count;
}

void rw_port_list_pkeys(struct rw_port *port, struct rw_why *why)
{
	int slots = count_slots(port);
	const char *separator = "";

	for (int index = 0; index < slots; index++) {
		uint16_t pkey = read_pkey(port, index);

		if (pkey) {
			rw_explain_more(why, "%s%d:0x%04x", separator, index, pkey);
			separator = ", ";
		}
	}
	if (!*separator)
		rw_explain_more(why, "empty");
}
