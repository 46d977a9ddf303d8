#include "cli/events/ranking.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

struct progress {
	double last_start[RW_FAULT_KINDS], down_until;
	uint32_t parent; /* towards the port that stands for its group */
};

/* Each port has an entry for the faults charged to it, and then each has one for its open ones. */
struct tally {
	const struct rw_faults *faults;
	struct rw_ranked_port *ports;
	struct progress *progress;
	struct rw_link_end *ends;
	size_t entry_count, end_count;
};

static void add_fault(struct tally *tally, const struct rw_fault *fault, uint32_t entry,
		      uint32_t far)
{
	struct rw_ranked_port *port = &tally->ports[entry];
	struct progress *progress = &tally->progress[entry];

	if (fault->is_return)
		port->outage_seconds +=
			rw_outage_adds(&progress->down_until, fault->start, fault->time);
	else
		port->faults += rw_fault_is_new(&progress->last_start[fault->kind], fault->start);
	port->first = RW_MIN(port->first, fault->start);
	port->last = RW_MAX(port->last, fault->time);
	if (fault->cause < RW_MOST_CAUSES)
		port->causes |= UINT64_C(1) << fault->cause;
	if (!fault->was_written_by_other && far == fault->other)
		port->counters |= fault->counters;
	if (far != RW_NO_PORT)
		tally->ends[tally->end_count++] =
			(struct rw_link_end){ entry, tally->faults->ports[far].host_number, far };
}

static int by_name(const struct rw_fault_port *a, const struct rw_fault_port *b)
{
	const int order = strverscmp(a->host, b->host);

	return order ? order : strverscmp(a->name, b->name);
}

static uint32_t root_of(struct progress *progress, uint32_t port)
{
	while (progress[port].parent != port)
		port = progress[port].parent = progress[progress[port].parent].parent;
	return port;
}

static void join(struct tally *tally, uint32_t port, uint32_t other)
{
	const uint32_t a = root_of(tally->progress, port), b = root_of(tally->progress, other);

	if (a == b)
		return;
	if (by_name(tally->ports[a].port, tally->ports[b].port) < 0)
		tally->progress[b].parent = a;
	else
		tally->progress[a].parent = b;
}

static void add_faults(struct tally *tally, const uint8_t *charges)
{
	for (size_t i = 0; i < tally->faults->count; i++) {
		const struct rw_fault *fault = &tally->faults->list[i];
		const uint32_t first = charges[i] ? 0 : (uint32_t)tally->faults->port_count;

		if (!charges[i])
			join(tally, first + fault->port, first + fault->other);
		if (!charges[i] || charges[i] & RW_END_PORT)
			add_fault(tally, fault, first + fault->port, fault->other);
		if (!charges[i] || charges[i] & RW_END_OTHER)
			add_fault(tally, fault, first + fault->other, fault->port);
	}
}

static void count_peers(struct tally *tally)
{
	const size_t count = rw_link_ends_sort(tally->ends, tally->end_count);
	const struct rw_link_end *before = NULL;

	for (const struct rw_link_end *end = tally->ends; end < tally->ends + count;
	     before = end++) {
		tally->ports[end->port].links++;
		tally->ports[end->port].peers += rw_link_end_adds_host(end, before);
	}
}

static void name_groups(struct tally *tally)
{
	for (uint32_t i = 0; i < tally->entry_count; i++)
		tally->ports[root_of(tally->progress, i)].group_size++;
	for (uint32_t i = 0; i < tally->entry_count; i++) {
		const struct rw_ranked_port *root = &tally->ports[root_of(tally->progress, i)];

		tally->ports[i].group = root->port;
		tally->ports[i].group_size = root->group_size;
	}
}

static int by_rank(const void *left, const void *right)
{
	const struct rw_ranked_port *a = left, *b = right;

	if (!a->guilt != !b->guilt)
		return a->guilt ? -1 : 1;
	if (a->group_size != b->group_size)
		return a->group_size > b->group_size ? -1 : 1;
	if (!a->guilt && a->group != b->group)
		return by_name(a->group, b->group);
	if (a->peers != b->peers)
		return a->peers > b->peers ? -1 : 1;
	if (!a->guilt && a->links != b->links)
		return a->links > b->links ? -1 : 1;
	if (a->faults != b->faults)
		return a->faults > b->faults ? -1 : 1;
	return by_name(a->port, b->port);
}

static void keep_those_charged(struct rw_ranking *ranking, size_t entry_count)
{
	for (size_t i = 0; i < entry_count; i++) {
		struct rw_ranked_port *port = &ranking->ports[i];

		if (isinf(port->first))
			continue;
		port->faults = RW_MAX(port->faults, 1); /* the record may have only its return */
		ranking->guilty += port->guilt != RW_NOT_GUILTY;
		ranking->ports[ranking->count++] = *port;
	}
	qsort(ranking->ports, ranking->count, sizeof(*ranking->ports), by_rank);
}

static int tally_up(struct rw_ranking *ranking, const uint8_t *guilt, const uint8_t *charges)
{
	const struct rw_faults *faults = ranking->faults;
	struct tally tally = { .faults = faults, .ports = ranking->ports };
	int err = -ENOMEM;

	tally.entry_count = 2 * faults->port_count;
	tally.progress = calloc(tally.entry_count, sizeof(*tally.progress));
	tally.ends = calloc(2 * faults->count, sizeof(*tally.ends));
	if (tally.progress && tally.ends) {
		for (size_t i = 0; i < faults->port_count; i++) {
			tally.ports[i] = tally.ports[faults->port_count + i] =
				(struct rw_ranked_port){ &faults->ports[i], .first = INFINITY };
			tally.ports[i].guilt = guilt[i];
		}
		for (uint32_t i = 0; i < tally.entry_count; i++)
			tally.progress[i].parent = i;
		add_faults(&tally, charges);
		count_peers(&tally);
		name_groups(&tally);
		keep_those_charged(ranking, tally.entry_count);
		err = 0;
	}
	free(tally.ends);
	free(tally.progress);
	return err;
}

int rw_rank(struct rw_faults *faults, struct rw_ranking *ranking)
{
	uint8_t *guilt, *charges;
	int err = -ENOMEM;

	*ranking = (struct rw_ranking){ .faults = faults };
	if (!faults->count)
		return 0;
	guilt = calloc(faults->port_count, 1);
	charges = calloc(faults->count, 1);
	ranking->ports = calloc(2 * faults->port_count, sizeof(*ranking->ports));
	if (guilt && charges && ranking->ports && !rw_blame(faults, guilt, charges))
		err = tally_up(ranking, guilt, charges);
	free(charges);
	free(guilt);
	return err;
}

void rw_ranking_free(struct rw_ranking *ranking)
{
	free(ranking->ports);
}
