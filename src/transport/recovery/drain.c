#include "transport/recovery/drain.h"

#include "base/counters.h"
#include "control/drains.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"

bool rw_drain_concerns(const struct rw_conn *conn)
{
	bool may_return = conn->notes->plan.displaced;

	if (!rw_conn_sends(conn) || !conn->terms.recovery)
		return false;
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATHS_CARRYING) &&
		    rw_port_pair_is_drained(path->notes->pair))
			return true;
	for (unsigned i = 0; may_return && i < rw_home_pair_count(conn); i++)
		may_return = !rw_port_pair_is_drained(rw_home_pair(conn, i));
	return may_return;
}

void rw_drain_changed(struct rw_peer *peer)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++)
		if (peer->pairs[i])
			rw_report_drain_changed(peer->pairs[i]);
	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (conn->courier)
			rw_conn_review_soon(conn);
		if (!rw_conn_in(conn, RW_CONNS_RUNNING) || !rw_drain_concerns(conn))
			continue;
		rw_pool_lock(conn->pool);
		rw_conn_set_unsettled(conn, true);
		rw_conn_touch(conn);
		rw_pool_unlock(conn->pool);
	}
	rw_wake_senders(peer);
}

static RW_LOOP_LOCKED void set_drained(const struct rw_port *port, bool drained)
{
	if (!rw_settings.recovery)
		rw_warn("%s is %s, but with NCCL_RAILWEAVE_RECOVERY=0 no traffic moves.",
			port->name, drained ? "drained (railweave drain)" : "no longer drained");
	else if (drained)
		rw_warn("%s is drained (railweave drain), so its traffic moves to other ports.",
			port->name);
	else
		rw_warn("%s is no longer drained, so its traffic returns.", port->name);
	rw_record_drain(port, drained);
	rw_local_set_drained(port->index, drained);
	rw_counters_set_drained(port->index, drained);
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		rw_peer_announce(peer, port);
		rw_drain_changed(peer);
	}
}

static RW_LOOP_LOCKED void read_drains(void)
{
	const struct rw_port *port;

	for (unsigned i = 0; (port = rw_port_at(i)); i++)
		if (rw_drained(port->nic->name, port->number) != rw_local_drained(i))
			set_drained(port, !rw_local_drained(i));
}

void rw_drain_start(void)
{
	rw_drains_watch(read_drains);
}

void rw_drain_stop(void)
{
	rw_drains_watch(NULL);
}
