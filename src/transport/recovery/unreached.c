#include "transport/recovery/unreached.h"

#include <string.h>

#include "control/link.h"

#define LIST_BYTES 150

bool rw_peer_is_unreached(const struct rw_peer *peer)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++)
		if (peer->pairs[i] && peer->pairs[i]->ever_up)
			return false;
	return true;
}

/* A port that is down has lost its routes with its link. */
static RW_LOOP_LOCKED bool has_no_route(const struct rw_peer *peer)
{
	struct rw_gid gids[RW_MAX_PORTS * RW_MAX_GIDS];
	unsigned count = 0;

	for (unsigned i = 0; i < rw_port_count(); i++)
		if (!rw_local_status(i)->up ||
		    rw_local_status(i)->link_layer != IBV_LINK_LAYER_ETHERNET)
			return false;
	for (unsigned i = 0; i < peer->port_count; i++) {
		const struct rw_port_status *status = &peer->ports[i].status;

		if (!status->up)
			return false;
		for (unsigned k = 0; k < status->gid_count && count < RW_ARRAY_SIZE(gids); k++)
			gids[count++] = status->gids[k];
	}
	return rw_gids_have_no_route(gids, count, rw_link_interface());
}

/* That a route may exist is final. That none does holds for the connections that fail together. */
static const struct rw_port_pair *find_verdict(const struct rw_peer *peer)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++) {
		const struct rw_port_pair *pair = peer->pairs[i];

		if (pair && pair->routes_read_at &&
		    (!pair->unroutable || rw_now() < pair->routes_read_at + RW_ROUTES_MEMORY))
			return pair;
	}
	return NULL;
}

/* The time may have gone on waiting for a worker, so each must have been tried. */
static bool home_pairs_keep_failing(const struct rw_conn *conn)
{
	for (unsigned i = 0; i < rw_home_pair_count(conn); i++)
		if (rw_home_pair(conn, i)->failures < 2)
			return false;
	return true;
}

bool rw_conn_is_unroutable(struct rw_conn *conn)
{
	struct rw_port_pair *home = rw_home_pair(conn, 0);
	const struct rw_port_pair *verdict;

	if (conn->notes->grace.stuck_for < RW_UNROUTABLE_TIME || rw_settings.patient_set_up ||
	    home->ever_up || !home_pairs_keep_failing(conn) || !rw_peer_is_unreached(conn->peer))
		return false;
	verdict = find_verdict(conn->peer);
	if (verdict)
		return verdict->unroutable;
	home->unroutable = has_no_route(conn->peer);
	home->routes_read_at = rw_now();
	return home->unroutable;
}

static void add_port(char list[LIST_BYTES], const char *name, const struct rw_port_status *status)
{
	char text[RW_GID_TEXT_BYTES];

	rw_append(list, LIST_BYTES, "%s%s", list[0] ? ", " : "", name);
	if (!status->up)
		rw_append(list, LIST_BYTES, " down");
	else if (status->link_layer == IBV_LINK_LAYER_INFINIBAND)
		rw_append(list, LIST_BYTES, " LID %u", status->lid);
	else
		for (unsigned i = 0; i < status->gid_count; i++)
			rw_append(list, LIST_BYTES, " %s", rw_gid_text(&status->gids[i], text));
}

void rw_explain_addresses(const struct rw_peer *peer, struct rw_why *why)
{
	char here[LIST_BYTES] = "", there[LIST_BYTES] = "";

	for (unsigned i = 0; i < rw_port_count(); i++)
		add_port(here, rw_port_at(i)->name, rw_local_status(i));
	for (unsigned i = 0; i < peer->port_count; i++)
		add_port(there, peer->ports[i].name, &peer->ports[i].status);
	rw_explain_more(why, " The sender has %s. The receiver has %s.", here, there);
}
