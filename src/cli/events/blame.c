#include "cli/events/blame.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/compiler.h"

/* Hosts' clocks differ, and a peer may notice a fault a whole retry budget later. */
#define NEAR_SECONDS 300

#define GAP_SECONDS 3600

/* A sound link stalls now and then, but is not lossy or slow. */
static const struct rw_evidence at_one_time[] = {
	{ RW_FAULT_LOSSY, GAP_SECONDS, 1 },
	{ RW_FAULT_SLOW, GAP_SECONDS, 1 },
	{ RW_FAULT_KINDS, GAP_SECONDS, 1 },
};

/* For a port that had one peer in each job. */
static const struct rw_evidence at_any_time[] = {
	{ RW_FAULT_LOSSY, INFINITY, 1 },
	{ RW_FAULT_SLOW, INFINITY, 1 },
	{ RW_FAULT_KINDS, INFINITY, 2 },
};

struct blamed {
	double until[RW_FAULT_KINDS], from[RW_FAULT_KINDS];
};

static int by_start(const void *left, const void *right)
{
	const struct rw_fault *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static bool was_blamed_before(const struct blamed *port, unsigned kind,
			      const struct rw_fault *fault)
{
	return port->until[kind] > fault->start;
}

static bool is_blamed_after(const struct blamed *port, unsigned kind, const struct rw_fault *fault)
{
	return port->from[kind] > 0 && port->from[kind] < fault->time + NEAR_SECONDS;
}

static void note_blamed_ends(const struct rw_case *open, size_t i, const struct blamed *ports,
			     bool (*is_near)(const struct blamed *, unsigned,
					     const struct rw_fault *))
{
	const struct rw_fault *fault = &open->faults->list[i];

	for (unsigned kind = 0; kind < RW_FAULT_KINDS; kind++) {
		const uint8_t ends = rw_ends(is_near(&ports[fault->port], kind, fault),
					     is_near(&ports[fault->other], kind, fault));

		open->suspects[i] |= ends;
		if (kind == fault->kind)
			open->charges[i] |= ends;
	}
}

static void charge_the_blamed(const struct rw_case *open, struct blamed *ports, uint8_t *guilt)
{
	const struct rw_faults *faults = open->faults;

	for (size_t i = 0; i < faults->count; i++) {
		const struct rw_fault *fault = &faults->list[i];
		double *until = &ports[fault->port].until[fault->kind];

		if (fault->is_blamed) {
			*until = RW_MAX(*until, fault->time + NEAR_SECONDS);
			guilt[fault->port] = RW_GUILTY_BY_EVENT;
			open->charges[i] = RW_END_PORT;
		} else {
			note_blamed_ends(open, i, ports, was_blamed_before);
		}
	}
	for (size_t i = faults->count; i--;) {
		const struct rw_fault *fault = &faults->list[i];

		if (fault->is_blamed)
			ports[fault->port].from[fault->kind] = fault->start;
		else
			note_blamed_ends(open, i, ports, is_blamed_after);
	}
}

static void charge_suspects_and_the_named(const struct rw_case *open)
{
	for (size_t i = 0; i < open->faults->count; i++) {
		const struct rw_fault *fault = &open->faults->list[i];

		if (!open->charges[i])
			open->charges[i] = open->suspects[i];
		if (!open->charges[i])
			open->charges[i] =
				rw_ends(open->named[fault->port], open->named[fault->other]);
	}
}

static int judge_the_rest(const struct rw_case *open)
{
	int err = 0;

	for (size_t i = 0; !err && i < RW_ARRAY_SIZE(at_one_time); i++)
		err = rw_judge_by_peers(open, &at_one_time[i]);
	charge_suspects_and_the_named(open);
	for (size_t i = 0; !err && i < RW_ARRAY_SIZE(at_any_time); i++)
		err = rw_judge_by_peers(open, &at_any_time[i]);
	return err;
}

int rw_blame(struct rw_faults *faults, uint8_t *guilt, uint8_t *charges)
{
	struct rw_case open = { .faults = faults };
	struct blamed *ports;
	int err = -ENOMEM;

	if (!faults->count)
		return 0;
	qsort(faults->list, faults->count, sizeof(*faults->list), by_start);
	ports = calloc(faults->port_count, sizeof(*ports));
	open.charges = charges;
	open.suspects = calloc(faults->count, sizeof(*open.suspects));
	open.named = calloc(faults->port_count, sizeof(*open.named));
	if (ports && open.suspects && open.named) {
		charge_the_blamed(&open, ports, guilt);
		err = judge_the_rest(&open);
	}
	for (size_t i = 0; !err && i < faults->port_count; i++) {
		if (!guilt[i] && open.named[i])
			guilt[i] = RW_GUILTY_BY_PEERS;
	}
	free(open.named);
	free(open.suspects);
	free(ports);
	return err;
}
