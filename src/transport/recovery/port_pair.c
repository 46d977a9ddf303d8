#include "transport/recovery/port_pair.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/path/ports.h"
#include "transport/recovery/report.h"

#define FIRST_BACKOFF (5 * RW_MSEC)
#define LONGEST_BACKOFF (3 * RW_SEC)
#define LONGEST_HOPELESS_BACKOFF (60 * RW_SEC) /* it never worked, and another pair does */

/* Hysteresis: each outage that soon follows another doubles the wait before traffic returns. */
#define FIRST_HOLD (125 * RW_MSEC)
#define LONGEST_HOLD (6 * RW_SEC)
#define FLAP_MEMORY (60 * RW_SEC)

#define MAX_DOUBLINGS 20U

struct rw_port_pair *rw_port_pair_get(struct rw_peer *peer, struct rw_port *port, unsigned remote)
{
	struct rw_port_pair **pair = &peer->pairs[port->index * peer->port_count + remote];

	if (!*pair) {
		*pair = calloc(1, sizeof(**pair));
		if (!*pair)
			return NULL;
		(*pair)->peer = peer;
		(*pair)->port = port;
		(*pair)->remote = remote;
	}
	return *pair;
}

bool rw_port_pair_ports_up(const struct rw_port_pair *pair)
{
	return rw_local_status(pair->port->index)->up && rw_port_pair_remote(pair)->status.up;
}

struct combination {
	uint8_t local;
	uint8_t remote;
};

#define MAX_COMBINATIONS (RW_MAX_GIDS * RW_MAX_GIDS)

/* Each port's own choice first, then addresses in one subnet, then the rest. */
static unsigned combinations(const struct rw_port_status *a, const struct rw_port_status *b,
			     struct combination found[MAX_COMBINATIONS])
{
	unsigned count = 0;

	for (int likely = 1; likely >= 0 && a->link_layer == b->link_layer; likely--) {
		for (uint8_t i = 0; i < a->gid_count; i++) {
			for (uint8_t j = 0; j < b->gid_count; j++) {
				if (rw_gids_compatible(&a->gids[i], &b->gids[j]) &&
				    (i + j == 0 ||
				     rw_gids_share_subnet(&a->gids[i], &b->gids[j])) == likely)
					found[count++] = (struct combination){ i, j };
			}
		}
	}
	return count;
}

bool rw_ports_compatible(const struct rw_port_status *a, const struct rw_port_status *b)
{
	struct combination found[MAX_COMBINATIONS];

	return combinations(a, b, found);
}

bool rw_ports_share_subnet(const struct rw_port_status *a, const struct rw_port_status *b)
{
	for (unsigned i = 0; i < a->gid_count; i++)
		for (unsigned j = 0; j < b->gid_count; j++)
			if (rw_gids_share_subnet(&a->gids[i], &b->gids[j]))
				return true;
	return false;
}

/* Its slot may have changed. */
static bool same_address(const struct rw_gid *a, const struct rw_gid *b)
{
	return a->roce_version == b->roce_version && !memcmp(a->raw, b->raw, sizeof(a->raw));
}

void rw_port_pair_addresses(const struct rw_port_pair *pair, uint8_t *local, uint8_t *remote)
{
	const struct rw_port_status *here = rw_local_status(pair->port->index);
	const struct rw_port_status *there = &rw_port_pair_remote(pair)->status;
	struct combination found[MAX_COMBINATIONS] = { 0 };
	unsigned count = combinations(here, there, found), proven = 0, chosen;

	for (unsigned i = 0; i < count; i++)
		if (same_address(&here->gids[found[i].local], &pair->proven_local_gid) &&
		    same_address(&there->gids[found[i].remote], &pair->proven_remote_gid))
			proven = i;
	chosen = count ? (proven + pair->addresses) % count : 0;
	*local = found[chosen].local;
	*remote = found[chosen].remote;
}

static uint64_t doubled(uint64_t first, unsigned times, uint64_t limit)
{
	return RW_MIN(first << RW_MIN(times, MAX_DOUBLINGS), limit);
}

uint64_t rw_port_pair_next_try(const struct rw_port_pair *pair, bool urgent)
{
	uint64_t when = urgent ? 0 : pair->calm_at;

	if (!rw_port_pair_ports_up(pair) ||
	    !rw_ports_compatible(rw_local_status(pair->port->index),
				 &rw_port_pair_remote(pair)->status))
		return UINT64_MAX;
	if (pair->proven)
		return when;
	if (pair->prover)
		return UINT64_MAX;
	if (pair->failures > 1) {
		uint64_t limit =
			urgent || pair->ever_proven ? LONGEST_BACKOFF : LONGEST_HOPELESS_BACKOFF;

		when = RW_MAX(when,
			      pair->failed_at + doubled(FIRST_BACKOFF, pair->failures - 1, limit));
	}
	return when;
}

void rw_port_pair_proved(const struct rw_path *path)
{
	struct rw_port_pair *pair = path->pair;

	if (pair->proven)
		return;
	pair->proven = true;
	pair->ever_proven = true;
	pair->proven_at = pair->worked_at = rw_now();
	pair->addresses = 0;
	pair->proven_local_gid = pair->local_gid = path->status.gids[path->gid];
	pair->proven_remote_gid = pair->remote_gid = path->remote.gid;
	rw_peer_wake(pair->peer);
}

void rw_port_pair_proof_abandoned(struct rw_port_pair *pair)
{
	pair->prover = NULL;
	rw_peer_wake(pair->peer);
}

void rw_port_pair_delivered(struct rw_port_pair *pair)
{
	pair->carried = true;
	pair->worked_at = rw_now();
	if (!pair->proven || !pair->outage_since)
		return;

	rw_report_outage_over(pair);
	pair->failures = 0;
	pair->outage_since = 0;
	pair->last_outage_ended = rw_now();
}

static void hold_off(struct rw_port_pair *pair)
{
	pair->calm_at = rw_now() + doubled(FIRST_HOLD, pair->flaps, LONGEST_HOLD);
}

static void note_cause(struct rw_port_pair *pair, uint64_t since, enum rw_cause weight,
		       const struct rw_why *cause)
{
	if (pair->outage_since && weight <= pair->weight)
		return;
	if (!pair->outage_since) {
		if (rw_now() - pair->last_outage_ended > FLAP_MEMORY)
			pair->flaps = 0;
		pair->outage_since = since;
		pair->outage_logged = false;
		pair->detour_logged = false;
	}
	pair->weight = weight;
	pair->cause = *cause;
}

static void count_failure(struct rw_port_pair *pair)
{
	pair->failures++;
	pair->failed_at = rw_now();
	if (pair->proven) {
		pair->proven = false;
		pair->flaps++;
		hold_off(pair);
	}

	/* The port may have changed with no event, and the control link may share the fault. */
	rw_local_port_refresh(pair->port->index);
	rw_topology_wanted();
	rw_link_doubt(pair->peer->link);
}

void rw_port_pair_failed(struct rw_port_pair *pair, uint64_t since, enum rw_cause weight,
			 const struct rw_why *cause)
{
	if (pair->proven && since < pair->proven_at)
		return;
	note_cause(pair, since, weight, cause);
	if (pair->proven || !pair->failures)
		count_failure(pair);
}

void rw_port_pair_proof_failed(struct rw_port_pair *pair, const struct rw_why *cause)
{
	if (pair->proven)
		return;
	note_cause(pair, pair->prover->opened_at, RW_CAUSE_TRIAL, cause);
	count_failure(pair);
	pair->addresses++;
}

void rw_port_pair_revive(struct rw_port_pair *pair)
{
	if (pair->proven)
		return;
	pair->failures = RW_MIN(pair->failures, 1U);
	pair->addresses = 0;
	hold_off(pair);
}
