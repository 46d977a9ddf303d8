#include "transport/recovery/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "transport/recovery/addresses.h"
#include "transport/recovery/rail.h"
#include "transport/recovery/spares.h"

/* Of one connection's paths, on alternates. */
#define MAX_OPENING 6
#define MAX_OPENING_WITH_OLD_PROOFS 12

/* In the spread pass, through one of NCCL's ports. */
#define PROBES_PER_SUSPECT 1  /* nothing shows which end of the home pair is to blame */
#define PROBES_PER_SURVIVOR 2 /* the far end is down, but no other rail may lead to this one */

static bool is_local_member(const struct rw_conn *conn, unsigned port)
{
	return rw_conn_has_member(conn, rw_port_at(port));
}

static bool is_remote_member(const struct rw_conn *conn, unsigned port)
{
	return memchr(conn->terms.remote_ports, (int)port, conn->terms.remote_members);
}

enum rw_rank rw_port_pair_rank(const struct rw_conn *conn, unsigned local, unsigned remote)
{
	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		const struct rw_port_pair *home = rw_home_pair(conn, i);

		if (home->port->index == local && home->remote == remote)
			return RW_RANK_HOME;
	}
	return is_local_member(conn, local) && is_remote_member(conn, remote) ? RW_RANK_MEMBERS
									      : RW_RANK_BORROWED;
}

static RW_LOOP_LOCKED bool may_use_local(const struct rw_conn *conn, unsigned port, bool borrow)
{
	return rw_local_status(port)->up &&
	       (is_local_member(conn, port) || (borrow && rw_settings.borrow != RW_BORROW_NONE &&
						!(conn->notes->plan.denied_local >> port & 1) &&
						!rw_lane_is_stuck(rw_nic_lane(rw_port_at(port)))));
}

static RW_LOOP_LOCKED bool may_use_remote(const struct rw_conn *conn, unsigned port, bool borrow)
{
	return conn->peer->ports[port].status.up &&
	       (is_remote_member(conn, port) || (borrow && conn->terms.remote_lends &&
						 !(conn->notes->plan.denied_remote >> port & 1)));
}

static int compare(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

/* What is known of the ports at one end. Sets have a bit for each. */
struct end {
	uint64_t members;
	uint64_t lossy; /* nothing shows which end of such a pair is to blame */
	struct rw_spare spares[RW_MAX_PORTS];
};

static RW_LOOP_LOCKED void survey(const struct rw_conn *conn, bool borrow, struct end *here,
				  struct end *there)
{
	const struct rw_peer *peer = conn->peer;

	if (borrow) {
		rw_rate_spares(NULL, conn->device->ports[0]->index, here->spares);
		rw_rate_spares(peer, conn->terms.remote_ports[0], there->spares);
	}
	for (unsigned i = 0; i < conn->members; i++) {
		here->members |= UINT64_C(1) << conn->device->ports[i]->index;
		here->spares[conn->device->ports[i]->index] = (struct rw_spare){ 0 };
	}
	for (unsigned i = 0; i < conn->terms.remote_members; i++) {
		there->members |= UINT64_C(1) << conn->terms.remote_ports[i];
		there->spares[conn->terms.remote_ports[i]] = (struct rw_spare){ 0 };
	}
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++) {
		const struct rw_port_pair *pair = peer->pairs[i];

		if (pair && rw_port_pair_is_lossy(pair)) {
			here->lossy |= UINT64_C(1) << pair->port->index;
			there->lossy |= UINT64_C(1) << pair->remote;
		}
	}
}

/* It has failed, passed a probe, and then stalled. */
static bool keeps_stalling(const struct rw_port_pair *pair)
{
	return pair->sign == RW_SIGN_STALL && pair->flaps > 1;
}

/* If a home pair does, so may a pair that keeps one of its ports. */
static bool probes_mislead(const struct rw_conn *conn)
{
	for (unsigned i = 0; i < rw_home_pair_count(conn); i++)
		if (keeps_stalling(rw_home_pair(conn, i)))
			return true;
	return false;
}

unsigned rw_path_standing(const struct rw_path *path)
{
	const struct rw_conn *conn = path->conn;
	const struct rw_port_pair *home = rw_home_pair(conn, 0), *pair = path->notes->pair;
	unsigned local = path->spec.port->index, remote = path->spec.remote_port;
	enum rw_rank rank = rw_port_pair_rank(conn, local, remote);
	bool slower = path->ends.speed < RW_MIN(rw_local_status(home->port->index)->speed,
						rw_port_pair_remote(home)->status.speed);
	bool both_borrow = !is_local_member(conn, local) && !is_remote_member(conn, remote) &&
			   !probes_mislead(conn);
	bool doubted = rw_path_in(path, RW_PATH_READY) && keeps_stalling(pair) &&
		       rw_now() < pair->failed_at + RW_FLAP_MEMORY;

	return rank == RW_RANK_BORROWED ? rank + 2U * slower + (both_borrow || doubted) : rank;
}

static uint64_t then(uint64_t order, unsigned bits, uint64_t value)
{
	return order << bits | value;
}

/*
 * One end alone borrows if that works. But at set-up an attempt has a long lead, and on isolated
 * rails all of those outside one subnet are in vain.
 */
static RW_LOOP_LOCKED uint64_t order_of(const struct rw_conn *conn, const struct end *here,
					const struct end *there, unsigned local, unsigned remote)
{
	const struct rw_spare *ours = &here->spares[local], *theirs = &there->spares[remote];
	const struct rw_remote_port *other = &conn->peer->ports[remote];
	bool routed = !rw_ports_share_subnet(rw_local_status(local), &other->status);
	bool both_borrow = !(here->members >> local & 1) && !(there->members >> remote & 1);
	uint64_t order = rw_rail_fails(local, remote);

	order = then(order, 1, rw_local_drained(local) || other->drained);
	order = then(order, 2, (here->lossy >> local & 1) + (there->lossy >> remote & 1));
	order = then(order, 1, ours->slower || theirs->slower);
	order = then(order, 1, routed && !rw_conn_in(conn, RW_CONN_ESTABLISHED));
	order = then(order, 1, both_borrow && !probes_mislead(conn));
	order = then(order, 1, routed);
	order = then(order, 1, ours->foreign || theirs->foreign);
	order = then(order, 13, (unsigned)ours->cost + theirs->cost);
	return then(order, 16, local << 8 | remote);
}

unsigned rw_candidates(const struct rw_conn *conn, enum rw_rank worst, const uint64_t **list)
{
	static uint64_t found[RW_MAX_CANDIDATES];
	bool borrow = worst == RW_RANK_BORROWED;
	struct end here = { 0 }, there = { 0 };
	unsigned count = 0;

	survey(conn, borrow, &here, &there);
	for (unsigned local = 0; local < rw_port_count(); local++) {
		bool usable = may_use_local(conn, local, borrow);

		for (unsigned remote = 0; usable && remote < conn->peer->port_count; remote++)
			if (may_use_remote(conn, remote, borrow) &&
			    rw_port_pair_rank(conn, local, remote) != RW_RANK_HOME &&
			    rw_ports_compatible(rw_local_status(local),
						&conn->peer->ports[remote].status))
				found[count++] = order_of(conn, &here, &there, local, remote);
	}
	qsort(found, count, sizeof(*found), compare);
	*list = found;
	return count;
}

static RW_LOOP_LOCKED bool opens_on_alternate(const struct rw_path *path)
{
	return rw_path_in(path, RW_PATHS_OPENING) &&
	       rw_port_pair_rank(path->conn, path->spec.port->index, path->notes->pair->remote) !=
		       RW_RANK_HOME;
}

static RW_LOOP_LOCKED unsigned opening_on_alternates(const struct rw_conn *conn)
{
	unsigned count = 0;

	rw_for_each_path(path, conn)
		count += opens_on_alternate(path);
	return count;
}

bool rw_may_try_more(const struct rw_conn *conn)
{
	return opening_on_alternates(conn) < MAX_OPENING;
}

/* By any connection with the peer, or the rail's scout, as each waits for the others' probes. */
static RW_LOOP_LOCKED bool is_being_probed(const struct rw_conn *conn, unsigned local,
					   unsigned remote)
{
	const struct rw_port_pair *pair = rw_port_pair_find(conn->peer, local, remote);

	return ((pair && pair->prober) || rw_rail_scout(local, remote)) &&
	       rw_port_pair_rank(conn, local, remote) != RW_RANK_HOME;
}

static RW_LOOP_LOCKED bool home_port_has_its_probes(const struct rw_conn *conn,
						    const struct rw_port_pair *pair)
{
	unsigned local = 0, remote = 0;

	for (unsigned port = 0; port < conn->peer->port_count; port++)
		local += port != pair->remote && is_being_probed(conn, pair->port->index, port);
	for (unsigned port = 0; port < rw_port_count(); port++)
		remote += port != pair->port->index && is_being_probed(conn, port, pair->remote);
	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		const struct rw_port_pair *home = rw_home_pair(conn, i);
		unsigned most =
			rw_port_pair_ports_up(home) ? PROBES_PER_SUSPECT : PROBES_PER_SURVIVOR;

		if ((home->port == pair->port && local >= most) ||
		    (home->remote == pair->remote && remote >= most))
			return true;
	}
	return false;
}

bool rw_has_turn(const struct rw_conn *conn, const struct rw_port_pair *pair, enum rw_pass pass)
{
	if (pass == RW_PASS_SPREAD && rw_conn_in(conn, RW_CONN_ESTABLISHED) &&
	    home_port_has_its_probes(conn, pair))
		return false;
	if (pair->state == RW_PAIR_UP) /* its last probe was no waste of a turn */
		return opening_on_alternates(conn) < MAX_OPENING_WITH_OLD_PROOFS;
	return (pair->prober || pair->tried_at <= conn->notes->plan.round_began) &&
	       rw_may_try_more(conn);
}
