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
	for (unsigned i = 0; i < rw_port_count(); i++)
		if (!rw_local_status(i)->up ||
		    rw_local_status(i)->link_layer != IBV_LINK_LAYER_ETHERNET)
			return false;
	for (unsigned i = 0; i < peer->port_count; i++) {
		const struct rw_port_status *status = &peer->ports[i].status;

		for (unsigned k = 0; k < status->gid_count; k++)
			if (!rw_gid_has_no_route(&status->gids[k], rw_link_interface()))
				return false;
		if (!status->up)
			return false;
	}
	return true;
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
	struct rw_conn_notes *notes = conn->notes;

	if (notes->routes_read || notes->grace.stuck_for < RW_UNROUTABLE_TIME ||
	    rw_settings.grace_seconds == RW_FOR_EVER || !home_pairs_keep_failing(conn))
		return false;
	notes->routes_read = true;
	return rw_peer_is_unreached(conn->peer) && has_no_route(conn->peer);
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
