#include "cli/events/blame.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

/* Hosts' clocks differ, and a peer may notice a fault a whole retry budget later. */
#define NEAR_SECONDS 300

/* Each round leans on the last. Many would blame every second port of a ring that is all bad. */
#define ROUNDS 3

struct port_state {
	double blamed_until[RW_FAULT_KINDS], blamed_from[RW_FAULT_KINDS];
	uint32_t hosts;       /* at the far ends of its open links */
	uint32_t own_hosts;   /* the same, without the links to stronger ports */
	uint32_t weakest_far; /* the fewest hosts of a far end that no event blames */
	unsigned round;       /* after which its links were closed; 0 while they are open */
};

struct trial {
	const struct rw_faults *faults;
	uint8_t *guilt, *charges;
	struct port_state *ports;
	struct rw_link_end *ends;
	size_t end_count;
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_start(const void *left, const void *right)
{
	const struct rw_fault *a = left, *b = right;

	return ORDER(a->start, b->start);
}

static int by_ports(const void *left, const void *right)
{
	const struct rw_link_end *a = left, *b = right;

	if (a->port != b->port)
		return ORDER(a->port, b->port);
	return a->far_host != b->far_host ? ORDER(a->far_host, b->far_host) : ORDER(a->far, b->far);
}

size_t rw_link_ends_sort(struct rw_link_end *ends, size_t count)
{
	size_t kept = 0;

	qsort(ends, count, sizeof(*ends), by_ports);
	for (size_t i = 0; i < count; i++) {
		if (!kept || by_ports(&ends[kept - 1], &ends[i]))
			ends[kept++] = ends[i];
	}
	return kept;
}

static uint8_t charge(bool to_port, bool to_other)
{
	return (uint8_t)((to_port ? RW_CHARGED_TO_PORT : 0) | (to_other ? RW_CHARGED_TO_OTHER : 0));
}

static bool was_blamed_before(const struct port_state *port, const struct rw_fault *fault)
{
	return port->blamed_until[fault->kind] > fault->start;
}

static bool is_blamed_after(const struct port_state *port, const struct rw_fault *fault)
{
	const double from = port->blamed_from[fault->kind];

	return from > 0 && from < fault->time + NEAR_SECONDS;
}

static void charge_the_blamed(struct trial *trial)
{
	const struct rw_faults *faults = trial->faults;

	for (size_t i = 0; i < faults->count; i++) {
		const struct rw_fault *fault = &faults->list[i];
		struct port_state *port = &trial->ports[fault->port];
		double *until = &port->blamed_until[fault->kind];

		if (fault->is_blamed) {
			*until = RW_MAX(*until, fault->time + NEAR_SECONDS);
			trial->guilt[fault->port] = RW_GUILTY_BY_EVENT;
			trial->charges[i] = RW_CHARGED_TO_PORT;
		} else {
			trial->charges[i] =
				charge(was_blamed_before(port, fault),
				       was_blamed_before(&trial->ports[fault->other], fault));
		}
	}
	for (size_t i = faults->count; i--;) {
		const struct rw_fault *fault = &faults->list[i];
		struct port_state *port = &trial->ports[fault->port];

		if (fault->is_blamed)
			port->blamed_from[fault->kind] = fault->start;
		else
			trial->charges[i] |=
				charge(is_blamed_after(port, fault),
				       is_blamed_after(&trial->ports[fault->other], fault));
	}
}

static void list_open_links(struct trial *trial)
{
	const struct rw_faults *faults = trial->faults;
	struct rw_link_end *end = trial->ends;

	for (size_t i = 0; i < faults->count; i++) {
		const uint32_t port = faults->list[i].port, other = faults->list[i].other;

		if (trial->charges[i])
			continue;
		*end++ = (struct rw_link_end){ port, faults->ports[other].host_number, other };
		*end++ = (struct rw_link_end){ other, faults->ports[port].host_number, port };
	}
	trial->end_count = rw_link_ends_sort(trial->ends, (size_t)(end - trial->ends));
}

static void weigh(struct trial *trial)
{
	const struct rw_link_end *before = NULL, *const last = trial->ends + trial->end_count;

	for (size_t i = 0; i < trial->faults->port_count; i++) {
		trial->ports[i].hosts = trial->ports[i].own_hosts = 0;
		trial->ports[i].weakest_far = UINT32_MAX;
	}
	for (const struct rw_link_end *end = trial->ends; end < last; before = end++)
		trial->ports[end->port].hosts += rw_link_end_adds_host(end, before);
	before = NULL;
	for (const struct rw_link_end *end = trial->ends; end < last; end++) {
		struct port_state *port = &trial->ports[end->port];
		const uint32_t far_hosts = trial->ports[end->far].hosts;

		if (far_hosts / 2 >= port->hosts)
			continue;
		port->own_hosts += rw_link_end_adds_host(end, before);
		before = end;
		if (!trial->guilt[end->far])
			port->weakest_far = RW_MIN(port->weakest_far, far_hosts);
	}
}

static void judge(struct trial *trial, unsigned round)
{
	size_t kept = 0;

	weigh(trial);
	for (size_t i = 0; i < trial->faults->port_count; i++) {
		struct port_state *port = &trial->ports[i];

		if (!trial->guilt[i] && port->own_hosts / 2 >= port->weakest_far)
			trial->guilt[i] = RW_GUILTY_BY_PEERS;
		if (trial->guilt[i] && !port->round)
			port->round = round;
	}
	for (size_t i = 0; i < trial->end_count; i++) {
		if (!trial->guilt[trial->ends[i].port] && !trial->guilt[trial->ends[i].far])
			trial->ends[kept++] = trial->ends[i];
	}
	trial->end_count = kept;
}

static bool closed_the_link(const struct port_state *port, const struct port_state *far)
{
	return port->round && (!far->round || port->round <= far->round);
}

static void charge_the_guilty(struct trial *trial)
{
	for (size_t i = 0; i < trial->faults->count; i++) {
		const struct rw_fault *fault = &trial->faults->list[i];
		const struct port_state *port = &trial->ports[fault->port];

		if (!trial->charges[i])
			trial->charges[i] =
				charge(closed_the_link(port, &trial->ports[fault->other]),
				       closed_the_link(&trial->ports[fault->other], port));
	}
}

int rw_blame(struct rw_faults *faults, uint8_t *guilt, uint8_t *charges)
{
	struct trial trial = { faults, guilt, charges, NULL, NULL, 0 };
	int err = -ENOMEM;

	if (!faults->count)
		return 0;
	qsort(faults->list, faults->count, sizeof(*faults->list), by_start);
	trial.ports = calloc(faults->port_count, sizeof(*trial.ports));
	trial.ends = calloc(2 * faults->count, sizeof(*trial.ends));
	if (trial.ports && trial.ends) {
		charge_the_blamed(&trial);
		list_open_links(&trial);
		for (unsigned round = 1; round <= ROUNDS; round++)
			judge(&trial, round);
		charge_the_guilty(&trial);
		err = 0;
	}
	free(trial.ends);
	free(trial.ports);
	return err;
}
