#include "transport/recovery/spares.h"

#include "transport/path/ports.h"

/* Sixteen rails that are numbered from 1 differ in up to this many more bits than two do. */
#define RAIL_BITS 4

#define PKEY_MASK 0x7fff /* without the bit for full membership */

static unsigned count_of(const struct rw_peer *peer)
{
	return peer ? peer->port_count : rw_port_count();
}

static RW_LOOP_LOCKED const struct rw_port_status *status_of(const struct rw_peer *peer,
							     unsigned port)
{
	return peer ? &peer->ports[port].status : rw_local_status(port);
}

static RW_LOOP_LOCKED bool is_lost(const struct rw_peer *peer, unsigned port)
{
	return !status_of(peer, port)->up ||
	       (peer ? peer->ports[port].drained : rw_local_drained(port));
}

static unsigned distance_of(const struct rw_peer *peer, unsigned from, unsigned to)
{
	return peer ? peer->ports[from].distances[to]
		    : rw_port_distance(rw_port_at(from), rw_port_at(to));
}

static unsigned likeness(const struct rw_port_status *a, const struct rw_port_status *b)
{
	if (a->link_layer != b->link_layer || (a->pkey ^ b->pkey) & PKEY_MASK)
		return 0;
	return rw_gids_common_bits(&a->gids[0], &b->gids[0]);
}

static RW_LOOP_LOCKED void find_unlike(const struct rw_peer *peer, unsigned home,
				       struct rw_spare *spares)
{
	const struct rw_port_status *own = status_of(peer, home);
	unsigned best = 0;

	for (unsigned i = 0; i < count_of(peer); i++) {
		const struct rw_port_status *status = status_of(peer, i);

		spares[i].slower = status->speed < own->speed;
		if (i != home && !spares[i].slower)
			best = RW_MAX(best, likeness(own, status));
	}
	for (unsigned i = 0; i < count_of(peer); i++)
		spares[i].foreign = likeness(own, status_of(peer, i)) + RAIL_BITS < best;
}

static bool is_like(const struct rw_spare *spare)
{
	return !spare->slower && !spare->foreign;
}

/*
 * The nearest comes first. Among equals the order is by exclusive or of their places, so ports
 * that fail together and unseen still end up on different spares.
 */
static unsigned cost_of(const struct rw_peer *peer, const uint8_t *places, unsigned home,
			unsigned port, uint64_t claimed)
{
	return (unsigned)(claimed >> port & 1) << 10 | (distance_of(peer, home, port) + 1) << 6 |
	       (places[home] ^ places[port]);
}

/* Each process of a job sees the same ports, so all of them work out the same claims. */
static RW_LOOP_LOCKED uint64_t claim(const struct rw_peer *peer, const struct rw_spare *spares,
				     const uint8_t *places, unsigned lost, uint64_t claimed)
{
	unsigned least = 1U << 10;
	uint64_t best = 0;

	for (unsigned i = 0; i < count_of(peer); i++) {
		if (is_like(&spares[i]) && !is_lost(peer, i) &&
		    cost_of(peer, places, lost, i, claimed) < least) {
			least = cost_of(peer, places, lost, i, claimed);
			best = UINT64_C(1) << i;
		}
	}
	return best ? claimed | best : 0; /* with every spare taken, the next round begins */
}

void rw_rate_spares(const struct rw_peer *peer, unsigned home, struct rw_spare *spares)
{
	uint8_t places[RW_MAX_PORTS] = { 0 }, like = 0;
	uint64_t claimed = 0;

	find_unlike(peer, home, spares);
	for (unsigned i = 0; i < count_of(peer); i++)
		places[i] = is_like(&spares[i]) ? like++ : (uint8_t)i;
	for (unsigned i = 0; i < home; i++) {
		uint64_t before = claimed;

		if (!is_like(&spares[i]) || !is_lost(peer, i))
			continue;
		claimed = claim(peer, spares, places, i, before);
		if (!claimed)
			claimed = claim(peer, spares, places, i, 0);
	}
	for (unsigned i = 0; i < count_of(peer); i++)
		spares[i].cost = (uint16_t)cost_of(peer, places, home, i, claimed);
}
