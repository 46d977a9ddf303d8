#include "transport/recovery/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "transport/recovery/addresses.h"
#include "transport/recovery/record.h"
#include "transport/recovery/summary.h"
#include "transport/recovery/unreached.h"

static uint64_t mtu_warned RW_LOOP_GUARDED; /* a bit for each port */

void rw_report_start(void)
{
	mtu_warned = 0;
}

void rw_describe_port_loss(struct rw_why *why, const char *side, const char *port, bool up,
			   bool dead)
{
	const char *state = up ? "has a new address" : "is down";

	rw_why_write(why, "%s port %s %s", side, port,
		     dead ? "raised IBV_EVENT_DEVICE_FATAL" : state);
}

void rw_describe_stall(struct rw_why *why, const struct rw_path *path, uint64_t length)
{
	rw_why_write(why, "nothing was acknowledged on QP %u for %.1f s",
		     path->queue.qp.address.qpn, rw_seconds(length));
}

void rw_describe_fault(struct rw_why *why, const struct rw_path *path, const struct rw_fault *fault)
{
	uint32_t qpn = path->queue.qp.address.qpn;

	if (path->queue.qp.nic->dead)
		rw_why_write(why, "%s raised IBV_EVENT_DEVICE_FATAL", path->spec.port->name);
	else if (fault->status != IBV_WC_SUCCESS)
		rw_why_write(
			why,
			"QP %u failed: %s (status %d, vendor error %u; %u more requests flushed)",
			qpn, rw_wc_status_text(fault->status), fault->status, fault->vendor_error,
			fault->flushes);
	else if (fault->err == ECANCELED)
		rw_why_write(why, "%s was given back, to make room for the job's own registrations",
			     path->spec.port->name);
	else if (fault->err == ETIME)
		rw_why_write(why, "a registration on %s does not return", path->spec.port->name);
	else if (path->queue.cq->broken)
		rw_why_write(why, "the completion queue of QP %u failed", qpn);
	else
		rw_why_write(why, "QP %u refused a request (%s)", qpn, rw_errno_text(fault->err));
}

bool rw_describe_unusable(struct rw_why *why, const struct rw_port_pair *pair)
{
	const struct rw_port_status *here = rw_local_status(pair->port->index);
	const struct rw_remote_port *remote = rw_port_pair_remote(pair);
	const struct rw_port_status *there = &remote->status;
	char gids[2][RW_GID_TEXT_BYTES];

	if (!here->up)
		rw_describe_port_loss(why, "local", pair->port->name, false, pair->port->nic->dead);
	else if (!there->up)
		rw_describe_port_loss(why, "remote", remote->name, false, remote->dead);
	else if (here->link_layer != there->link_layer)
		rw_why_write(why, "local port %s is %s, but remote port %s is %s", pair->port->name,
			     rw_link_layer_name(here->link_layer), remote->name,
			     rw_link_layer_name(there->link_layer));
	else if (!rw_ports_compatible(here, there))
		rw_why_write(why,
			     "local port %s (%s, RoCE v%u) and remote port %s (%s, RoCE v%u) "
			     "differ in address family or RoCE version",
			     pair->port->name, rw_gid_text(&here->gids[0], gids[0]),
			     here->gids[0].roce_version, remote->name,
			     rw_gid_text(&there->gids[0], gids[1]), there->gids[0].roce_version);
	else
		return false;
	return true;
}

/* The usual start of a line, and its arguments. */
#define PAIR "%s -> %s on %s"
#define PAIR_OF(pair) \
	(pair)->port->name, rw_port_pair_remote(pair)->name, rw_link_name((pair)->peer->link)

static int cause_length(const struct rw_why *cause)
{
	size_t length = strlen(cause->text);

	return (int)length - (length && cause->text[length - 1] == '.');
}

/* For "%.*s". */
#define CAUSE_OF(pair) cause_length(&(pair)->why), (pair)->why.text

/* A stall, and the first new path has not yet had the time to show otherwise. */
static bool may_be_congestion(const struct rw_port_pair *pair)
{
	return pair->sign == RW_SIGN_STALL && pair->failures <= 1 &&
	       (pair->state == RW_PAIR_UP ||
		rw_now() - pair->failed_at < (uint64_t)rw_settings.stall_ms * RW_MSEC);
}

/* For the first line about an outage. */
static RW_LOOP_LOCKED enum nccl_log_level begin_outage(struct rw_port_pair *pair)
{
	pair->logged.outage = true;
	pair->logged.quietly = rw_port_pair_is_drained(pair) || !rw_summary_admits(pair);
	return pair->logged.quietly ? NCCL_LOG_INFO : NCCL_LOG_WARN;
}

void rw_report_detour(struct rw_port_pair *pair, const struct rw_conn *conn)
{
	const struct rw_path *active = rw_active_path(conn);

	if (!pair->outage_since || pair->logged.detour || !active || active->notes->pair == pair)
		return;
	if (may_be_congestion(pair) && !active->spec.borrows)
		return;
	rw_record_outage(pair);
	rw_log(pair->logged.outage ? NCCL_LOG_INFO : begin_outage(pair), __FILE__, __LINE__,
	       PAIR " %s: %.*s. Traffic now uses %s -> %s.", PAIR_OF(pair),
	       pair->ever_up ? "failed" : "does not connect", CAUSE_OF(pair),
	       active->spec.port->name, active->ends.remote_name);
	pair->logged.detour = true;
}

void rw_report_loss(struct rw_port_pair *pair, const struct rw_conn *conn)
{
	const struct rw_path *active = rw_active_path(conn);
	enum nccl_log_level level;

	if (pair->logged.shunned_until == pair->loss.shunned_until)
		return;
	pair->logged.shunned_until = pair->loss.shunned_until;
	level = begin_outage(pair);
	pair->logged.outage = pair->logged.detour = pair->outage_since;
	rw_log(level, __FILE__, __LINE__,
	       PAIR
	       " loses packets: traffic stood still for over half of the time. It uses %s -> %s "
	       "for the next %.0f s. %s",
	       PAIR_OF(pair), active->spec.port->name, active->ends.remote_name,
	       rw_seconds(pair->loss.shunned_until - rw_now()), rw_loss_advice(pair->port));
}

void rw_report_kept(struct rw_port_pair *pair, const struct rw_conn *conn)
{
	const struct rw_why *denial = conn->notes->plan.denial;

	if (!pair->logged.kept)
		rw_warn(PAIR " keeps its traffic in spite of the drain, as no other pair of ports "
			     "works.%s%s",
			PAIR_OF(pair), denial ? " " : "", denial ? denial->text : "");
	pair->logged.kept = true;
}

void rw_report_drain_changed(struct rw_port_pair *pair)
{
	pair->logged.kept &= rw_port_pair_is_drained(pair);
}

/* A peer that seems gone has a line of its own. */
void rw_report_no_path(struct rw_port_pair *pair, const struct rw_conn *conn)
{
	const struct rw_why *denial = conn->notes->plan.denial;
	bool overdue = pair->logged.outage && pair->logged.quietly &&
		       rw_now() - pair->outage_since > RW_LONG_OUTAGE;
	char limit[32] = "for ever";

	if ((pair->logged.outage && !overdue) || rw_link_refused_since(pair->peer->link, NULL))
		return;
	if (rw_settings.grace_seconds != RW_FOR_EVER)
		snprintf(limit, sizeof(limit), "for up to %d s", rw_settings.grace_seconds);
	rw_record_outage(pair);
	pair->logged.quietly = false;
	rw_log(overdue ? NCCL_LOG_WARN : begin_outage(pair), __FILE__, __LINE__,
	       PAIR " %s: %.*s. No other pair of ports works; traffic waits %s.%s%s", PAIR_OF(pair),
	       pair->ever_up ? "failed" : "does not connect", CAUSE_OF(pair), limit,
	       denial ? " " : "", denial ? denial->text : "");
}

/* A short stall is no news: it may have been congestion. */
void rw_report_outage_over(struct rw_port_pair *pair)
{
	double length = rw_seconds(pair->up_at - RW_MIN(pair->outage_since, pair->up_at));

	if (pair->logged.outage)
		rw_log(pair->logged.quietly ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__, __LINE__,
		       PAIR " works again after %.1f s.", PAIR_OF(pair), length);
	else
		rw_log(pair->sign > RW_SIGN_STALL ? begin_outage(pair) : NCCL_LOG_INFO, __FILE__,
		       __LINE__, PAIR " works again after %.1f s: %.*s.", PAIR_OF(pair), length,
		       CAUSE_OF(pair));
	pair->logged.outage = pair->logged.detour = false;
}

void rw_report_ports_back(struct rw_port_pair *pair)
{
	if (pair->logged.outage)
		rw_log(pair->logged.quietly ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__, __LINE__,
		       PAIR ": both ports were up again after %.1f s.", PAIR_OF(pair),
		       rw_seconds(pair->revived_at - RW_MIN(pair->outage_since, pair->revived_at)));
	pair->logged.outage = pair->logged.detour = false;
}

void rw_report_mtu(const struct rw_path *path)
{
	uint8_t here = path->queue.qp.address.mtu, there = path->ends.remote.mtu;
	uint64_t port = UINT64_C(1) << path->spec.port->index;
	struct rw_why remedy = { "" };

	if (here == there || mtu_warned & port)
		return;
	mtu_warned |= port;
	if (here < there)
		rw_explain_mtu_remedy(path->spec.port, here, there, &remedy);
	else
		rw_explain_more(&remedy, " For full speed raise it there, if ibv_devinfo shows a "
					 "higher max_mtu.");
	rw_warn(PAIR ": the MTU is %u here and %u there, so %u is used.%s",
		PAIR_OF(path->notes->pair), 128U << here, 128U << there,
		128U << RW_MIN(here, there), remedy.text);
}

void rw_report_slow(struct rw_path *path)
{
	if (path->notes->pair->logged.slowness)
		return;
	path->notes->pair->logged.slowness = true;
	rw_warn(PAIR " is slow: it delivers %.0f Mbit/s where the ports report %u, far less than "
		     "the connection's other ports, and now gets less traffic. Check its cable, "
		     "its PCIe link and the switch.",
		PAIR_OF(path->notes->pair), rw_path_megabits(path), path->ends.speed);
}

static void advise_on_outage(struct rw_why *advice)
{
	double budget = rw_retry_budget_seconds();

	rw_why_write(advice,
		     "Recovery is off (NCCL_RAILWEAVE_RECOVERY=0 %s). Check the link and "
		     "the peer.",
		     rw_settings.recovery ? "at the other end" : "at this end");
	if (budget > 0 && budget < RW_USUAL_RETRY_SECONDS)
		rw_explain_more(
			advice,
			" With NCCL_IB_TIMEOUT=%d and NCCL_IB_RETRY_CNT=%d the NIC tries for "
			"only %.2g s.",
			rw_settings.timeout, rw_settings.retry_count, budget);
}

static void advise_on_fault(const struct rw_fault *fault, struct rw_why *advice)
{
	if (rw_status_is_outage(fault->status)) {
		advise_on_outage(advice);
	} else if (fault->on_gpu) {
		rw_why_write(advice,
			     "The buffer is GPU memory, which the NIC cannot reach: PCIe ACS "
			     "or the IOMMU is the likely cause. Check with "
			     "NCCL_NET_GDR_LEVEL=0.");
		if (rw_settings.gdr_level >= RW_GDR_PHB)
			rw_explain_more(advice,
					" NCCL_NET_GDR_LEVEL=%.20s allows routes through the "
					"CPU, which not every host carries.",
					rw_settings.gdr_level_text);
	} else if (fault->status >= IBV_WC_REM_INV_REQ_ERR) {
		rw_why_write(advice,
			     "The peer's NIC refused the buffer. If that is GPU memory, PCIe "
			     "ACS or the IOMMU there is the likely cause; check with "
			     "NCCL_NET_GDR_LEVEL=0. Else it was freed, or lies outside its "
			     "registration.");
	} else {
		rw_why_write(advice, "The buffer was freed, or lies outside its registration.");
	}
}

void rw_fail_by_fault(struct rw_path *path, const struct rw_fault *fault, const struct rw_why *why)
{
	char gids[2][RW_GID_TEXT_BYTES];
	struct rw_why advice;
	bool carried;

	advise_on_fault(fault, &advice);
	rw_pool_lock(path->conn->pool);
	carried = rw_path_delivered(path);
	rw_pool_unlock(path->conn->pool);
	rw_conn_fail(path->conn, fault->status ? NCCL_REMOTE_ERROR : NCCL_SYSTEM_ERROR,
		     (struct rw_cause){ RW_CAUSE_QP_ERROR, (uint8_t)fault->status, false },
		     "between %s (%s, port %s) and %s (%s), on a path that %s carried data, %s. %s",
		     path->spec.port->name, rw_gid_text(&path->queue.qp.address.gid, gids[0]),
		     rw_local_status(path->spec.port->index)->up ? "active" : "down",
		     path->ends.remote_name, rw_gid_text(&path->ends.remote.gid, gids[1]),
		     carried ? "had" : "never", why->text, advice.text);
}

void rw_fail_unstoppable(struct rw_path *path, int err)
{
	rw_conn_fail(path->conn, NCCL_SYSTEM_ERROR, RW_CAUSE(QP_UNSTOPPABLE),
		     "cannot stop QP %u on %s (%s), so nothing can safely be sent again. Check "
		     "dmesg for NIC errors, and restart the job.",
		     path->queue.qp.address.qpn, path->spec.port->name, rw_errno_text(err));
}

static const struct rw_port_pair *worst_home_pair(const struct rw_conn *conn)
{
	const struct rw_port_pair *worst = rw_home_pair(conn, 0);

	for (unsigned i = 1; i < rw_home_pair_count(conn); i++) {
		const struct rw_port_pair *pair = rw_home_pair(conn, i);

		if (pair->outage_since && (!worst->outage_since || pair->sign > worst->sign))
			worst = pair;
	}
	return worst;
}

/* A GID that a setting rules out may be all that is wrong. */
static RW_LOOP_LOCKED bool find_way_out(const struct rw_port_pair *pair, struct rw_why *advice)
{
	const struct rw_port_status *there = &rw_port_pair_remote(pair)->status;

	for (unsigned i = 0; i < there->gid_count; i++)
		if (rw_explain_better_gid(pair->port, &there->gids[i], advice))
			return true;
	return false;
}

static RW_LOOP_LOCKED void explain_borrowing(const struct rw_conn *conn, struct rw_why *advice)
{
	bool barred_here =
		rw_settings.borrow == RW_BORROW_NONE && rw_port_count() > conn->device->port_count;
	bool barred_there = !conn->terms.remote_lends && conn->peer->port_count > 1;

	if (conn->terms.recovery && (barred_here || barred_there))
		rw_explain_more(advice,
				" No other port was tried where NCCL_RAILWEAVE_BORROW is none.");
	else if (!conn->terms.recovery && (rw_port_count() > 1 || conn->peer->port_count > 1))
		rw_explain_more(advice,
				" No other port was tried, as NCCL_RAILWEAVE_RECOVERY is 0.");
}

void rw_fail_incompatible(struct rw_conn *conn, const struct rw_why *why)
{
	const struct rw_port_pair *pair = rw_home_pair(conn, 0);
	struct rw_why advice = { "" };

	if (rw_local_status(pair->port->index)->link_layer !=
	    rw_port_pair_remote(pair)->status.link_layer)
		rw_explain_more(&advice, " Make NCCL_IB_HCA choose one link layer on both hosts.");
	else if (!rw_port_pair_ports_up(pair))
		rw_explain_more(&advice, " Bring it up, and start the job again.");
	else if (!find_way_out(pair, &advice) && !rw_explain_gid_settings(&advice))
		rw_explain_more(&advice,
				" No setting chooses the sender's GID. Give both ports "
				"addresses of one kind, or see whether NCCL_IB_GID_INDEX chooses "
				"the receiver's.");
	rw_conn_fail(conn, NCCL_INVALID_USAGE, RW_CAUSE(INCOMPATIBLE_PORTS), "%s.%s", why->text,
		     advice.text);
}

void rw_fail_without_route(struct rw_conn *conn, uint64_t waited)
{
	const struct rw_port_pair *pair = worst_home_pair(conn);
	struct rw_why why;

	rw_why_write(&why,
		     "no pair of ports connects after %.0f s, and the sender has no route to "
		     "the receiver.",
		     rw_seconds(waited));
	rw_explain_addresses(conn->peer, &why);
	rw_explain_more(&why, " Join them by a cable, a switch or a router. %s: %.*s.",
			pair->port->name, CAUSE_OF(pair));
	rw_conn_fail(conn, NCCL_REMOTE_ERROR,
		     (struct rw_cause){ RW_CAUSE_NO_PATH, ENETUNREACH, false }, "%s", why.text);
}

void rw_fail_without_path(struct rw_conn *conn, uint64_t waited)
{
	static const struct rw_why unanswered = { "the peer does not answer requests for a path" };
	const struct rw_port_pair *pair = worst_home_pair(conn);
	const struct rw_port_status *here = rw_local_status(pair->port->index);
	const struct rw_remote_port *remote = rw_port_pair_remote(pair);
	const struct rw_why *cause = pair->outage_since ? &pair->why : &unanswered;
	struct rw_why advice = { "Check the cables and switches." };
	struct rw_why unreached = { "" };
	struct rw_cause kind = RW_CAUSE(NO_PATH);
	char gids[2][RW_GID_TEXT_BYTES];

	if (conn->notes->plan.denial) {
		kind.detail = EPERM;
		advice = *conn->notes->plan.denial;
	} else if (!pair->carried && rw_port_pair_ports_up(pair)) {
		kind.detail = EHOSTUNREACH;
		advice.text[0] = '\0';
		if (!find_way_out(pair, &advice))
			rw_port_advice(pair->port, &advice);
	}
	explain_borrowing(conn, &advice);
	if (rw_peer_is_unreached(conn->peer)) {
		rw_explain_more(&unreached, " No pair connects.");
		rw_explain_addresses(conn->peer, &unreached);
	}

	rw_conn_fail(conn, NCCL_REMOTE_ERROR, kind,
		     "no pair of ports has worked for %.1f s (NCCL_RAILWEAVE_GRACE_SECONDS).%s %s "
		     "(%s, port %s) -> %s (%s, port %s) %s carried data: %.*s. %s",
		     rw_seconds(waited), unreached.text, pair->port->name,
		     rw_gid_text(&here->gids[0], gids[0]), here->up ? "active" : "down",
		     remote->name, rw_gid_text(&remote->status.gids[0], gids[1]),
		     remote->status.up ? "active" : "down", pair->carried ? "had" : "never",
		     cause_length(cause), cause->text, advice.text + (advice.text[0] == ' '));
}
