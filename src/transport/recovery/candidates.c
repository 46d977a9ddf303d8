#include "transport/recovery/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "transport/recovery/addresses.h"
#include "transport/recovery/rail.h"

/* Of one connection's paths, on alternates. */
#define MAX_OPENING 6
#define MAX_OPENING_WITH_OLD_PROOFS 12

/* In the spread pass, through one of NCCL's ports. */
#define PROBES_PER_SUSPECT 1  /* nothing shows which end of the home pair is to blame */
#define PROBES_PER_SURVIVOR 2 /* the far end is down, but no other rail may lead to this one */

static bool is_local_member(const struct rw_conn *conn, unsigned port)
{
	for (unsigned i = 0; i < conn->members; i++)
		if (conn->device->ports[i]->index == port)
			return true;
	return false;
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

/* Distance comes first. Among equals each port has a different neighbour, to spread the load. */
static int cost(unsigned distance, unsigned port, unsigned home, unsigned count)
{
	return (int)((distance + 1) * 2 * RW_MAX_PORTS + (port + count - home) % count);
}

/* Negative: it may not be used. */
static RW_LOOP_LOCKED int local_cost(const struct rw_conn *conn, unsigned port, bool borrow)
{
	const struct rw_port *home = conn->device->ports[0];

	if (!rw_local_status(port)->up)
		return -1;
	if (is_local_member(conn, port))
		return 0;
	if (!borrow || rw_settings.borrow == RW_BORROW_NONE ||
	    conn->notes->plan.denied_local >> port & 1 ||
	    rw_lane_is_stuck(rw_nic_lane(rw_port_at(port))))
		return -1;
	return cost(rw_port_distance(home, rw_port_at(port)), port, home->index, rw_port_count());
}

static RW_LOOP_LOCKED int remote_cost(const struct rw_conn *conn, unsigned port, bool borrow)
{
	const struct rw_peer *peer = conn->peer;
	unsigned home = conn->terms.remote_ports[0];

	if (!peer->ports[port].status.up)
		return -1;
	if (is_remote_member(conn, port))
		return 0;
	if (!borrow || !conn->terms.remote_lends || conn->notes->plan.denied_remote >> port & 1)
		return -1;
	return cost(peer->ports[home].distances[port], port, home, peer->port_count);
}

static int compare(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

/* Bits for the ports at each end. Nothing shows which end of such a pair is to blame. */
static void find_shunned(const struct rw_peer *peer, uint64_t *local, uint64_t *remote)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++) {
		const struct rw_port_pair *pair = peer->pairs[i];

		if (pair && rw_port_pair_is_shunned(pair)) {
			*local |= UINT64_C(1) << pair->port->index;
			*remote |= UINT64_C(1) << pair->remote;
		}
	}
}

unsigned rw_candidates(const struct rw_conn *conn, enum rw_rank worst, const uint64_t **list)
{
	static uint64_t found[RW_MAX_CANDIDATES];
	bool borrow = worst == RW_RANK_BORROWED;
	uint64_t lossy_here = 0, lossy_there = 0;
	unsigned count = 0;

	find_shunned(conn->peer, &lossy_here, &lossy_there);

	for (unsigned local = 0; local < rw_port_count(); local++) {
		const struct rw_port_status *status = rw_local_status(local);
		int here = local_cost(conn, local, borrow);

		for (unsigned remote = 0; here >= 0 && remote < conn->peer->port_count; remote++) {
			const struct rw_port_status *other = &conn->peer->ports[remote].status;
			int there = remote_cost(conn, remote, borrow);

			if (there < 0 || rw_port_pair_rank(conn, local, remote) == RW_RANK_HOME ||
			    !rw_ports_compatible(status, other))
				continue;
			found[count++] = (uint64_t)rw_rail_fails(local, remote) << 52 |
					 ((lossy_here >> local & 1) + (lossy_there >> remote & 1))
						 << 49 |
					 (uint64_t)!rw_ports_share_subnet(status, other) << 48 |
					 (uint64_t)(here + there) << 16 | local << 8 | remote;
		}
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
