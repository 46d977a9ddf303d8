#include "transport/recovery/record.h"

#include <stdio.h>
#include <string.h>

#include "control/nic_watch.h"
#include "transport/recovery/entries.h"

static struct port_notes {
	bool used;
	struct rw_verdict verdict; /* of the outage that is on record */
	uint64_t down_since;       /* 0: none is */
	uint64_t drained_since;
} ports[RW_MAX_PORTS] RW_LOOP_GUARDED;

void rw_record_start(void)
{
	memset(ports, 0, sizeof(ports));
}

static struct rw_port_finding finding_of(enum rw_entry_kind kind, struct rw_verdict verdict,
					 uint64_t duration, const char *text)
{
	struct rw_port_finding finding = {
		(uint8_t)kind, verdict.trouble, verdict.blame, duration, 0, ""
	};

	rw_append(finding.text, sizeof(finding.text), "%s", text);
	return finding;
}

/* Of a port that is down, or else has a new address. The cable of a drained one may be pulled. */
static struct rw_verdict verdict_on(bool up, bool dead, bool drained, enum rw_blame blame)
{
	const enum rw_trouble trouble = up ? RW_TROUBLE_ADDRESS : RW_TROUBLE_PORT_DOWN;

	return (struct rw_verdict){ (uint8_t)(dead ? RW_TROUBLE_NIC_DEAD : trouble),
				    (uint8_t)(drained || up ? RW_BLAME_NEITHER : blame) };
}

static RW_LOOP_LOCKED struct rw_verdict verdict_on_local(const struct rw_port *port)
{
	return verdict_on(rw_local_status(port->index)->up, port->nic->dead,
			  rw_local_drained(port->index), RW_BLAME_LOCAL);
}

static struct rw_verdict verdict_on_remote(const struct rw_remote_port *port)
{
	return verdict_on(port->status.up, port->dead, port->drained, RW_BLAME_PEER);
}

/* Ports. */

void rw_record_port_used(const struct rw_port *port)
{
	ports[port->index].used = true;
	rw_nic_watch(port);
}

void rw_record_port_read(const struct rw_port *port)
{
	struct port_notes *notes = &ports[port->index];
	const struct rw_verdict now = verdict_on_local(port);
	const bool up = rw_local_status(port->index)->up;
	const bool is_worse =
		now.trouble == RW_TROUBLE_NIC_DEAD && notes->verdict.trouble != now.trouble;
	struct rw_port_finding finding;

	if (up && notes->down_since) {
		finding = finding_of(RW_ENTRY_RETURN, notes->verdict, rw_now() - notes->down_since,
				     "the port is up again");
		notes->down_since = 0;
	} else if (!up && notes->used && (!notes->down_since || is_worse)) {
		finding = finding_of(RW_ENTRY_OUTAGE, now, 0,
				     port->nic->dead ? "the NIC raised IBV_EVENT_DEVICE_FATAL"
						     : "the port is down, or has lost its address");
		notes->verdict = now;
		notes->down_since = notes->down_since ? notes->down_since : rw_now();
	} else {
		return;
	}
	rw_enter_port(port, &finding);
}

void rw_record_drain(const struct rw_port *port, bool drained)
{
	static const struct rw_verdict drain = { RW_TROUBLE_DRAIN, RW_BLAME_NEITHER };
	uint64_t *since = &ports[port->index].drained_since;
	const struct rw_port_finding finding =
		drained ? finding_of(RW_ENTRY_DRAIN, drain, 0, "the port is drained")
			: finding_of(RW_ENTRY_RETURN, drain, rw_now() - *since,
				     "the port is no longer drained");

	*since = rw_now();
	rw_enter_port(port, &finding);
}

/* Pairs. */

static bool is_known(struct rw_verdict verdict)
{
	return verdict.blame != RW_BLAME_UNKNOWN;
}

static void count_down_time(struct rw_down_time *time, bool up, struct rw_verdict verdict)
{
	const uint64_t now = rw_now();

	if (time->since)
		time->total += now - time->since;
	time->since = up ? 0 : now;
	if (!up)
		time->verdict = verdict;
}

void rw_record_ports_changed(struct rw_port_pair *pair, bool lost)
{
	const struct rw_remote_port *remote = rw_port_pair_remote(pair);
	struct rw_down_time *here = &pair->recorded.here, *there = &pair->recorded.there;

	count_down_time(here, rw_local_status(pair->port->index)->up, verdict_on_local(pair->port));
	count_down_time(there, remote->status.up, verdict_on_remote(remote));
	if (is_known(here->verdict) && here->total >= there->total)
		pair->recorded.lost_port = here->verdict;
	else if (is_known(there->verdict))
		pair->recorded.lost_port = there->verdict;
	else if (lost)
		pair->recorded.lost_port =
			(struct rw_verdict){ RW_TROUBLE_ADDRESS, RW_BLAME_NEITHER };
}

static RW_LOOP_LOCKED struct rw_verdict verdict_on_pair(const struct rw_port_pair *pair)
{
	static const enum rw_trouble troubles[] = {
		[RW_SIGN_OPENING] = RW_TROUBLE_UNREACHABLE,
		[RW_SIGN_STALL] = RW_TROUBLE_STALL,
		[RW_SIGN_FAULT] = RW_TROUBLE_QP_ERROR,
		[RW_SIGN_EVENT] = RW_TROUBLE_ADDRESS,
	};
	const bool is_no_fault =
		rw_port_pair_is_drained(pair) || rw_link_refused_since(pair->peer->link, NULL);

	if (!rw_local_status(pair->port->index)->up)
		return verdict_on_local(pair->port);
	if (!rw_port_pair_remote(pair)->status.up)
		return verdict_on_remote(rw_port_pair_remote(pair));
	if (is_known(pair->recorded.lost_port))
		return pair->recorded.lost_port;
	return (struct rw_verdict){
		(uint8_t)troubles[RW_MAX(pair->sign,
					 pair->ever_up ? RW_SIGN_STALL : RW_SIGN_OPENING)],
		is_no_fault ? RW_BLAME_NEITHER : RW_BLAME_UNKNOWN
	};
}

static RW_LOOP_LOCKED void enter_outage(struct rw_port_pair *pair, enum rw_entry_kind kind,
					uint64_t until)
{
	/* The end of an outage may be learnt only as the next begins. */
	const struct rw_verdict verdict =
		kind == RW_ENTRY_RETURN && is_known(pair->recorded.lost_port)
			? pair->recorded.lost_port
			: verdict_on_pair(pair);
	struct rw_port_finding finding = finding_of(
		kind, verdict, until - RW_MIN(pair->outage_since, until), pair->why.text);

	finding.age = rw_now() - until;
	rw_enter_pair(pair, &finding);
}

void rw_record_outage(struct rw_port_pair *pair)
{
	if (!pair->outage_since || pair->recorded.outage || !pair->peer->link)
		return;
	pair->recorded.outage = true;
	enter_outage(pair, RW_ENTRY_OUTAGE, rw_now());
}

/*
 * An outage that is over before it is reported is still recorded, if it was more than a stall. One
 * that lasted long unreported met an idle pair, so neither its time nor its length is known.
 */
void rw_record_outage_over(struct rw_port_pair *pair, uint64_t when)
{
	if (pair->sign > RW_SIGN_STALL && rw_now() - pair->outage_since < RW_LONG_OUTAGE)
		rw_record_outage(pair);
	if (pair->recorded.outage && pair->peer->link)
		enter_outage(pair, RW_ENTRY_RETURN, when);
	pair->recorded.outage = false;
	pair->recorded.lost_port.blame = RW_BLAME_UNKNOWN;
	pair->recorded.here = pair->recorded.there = (struct rw_down_time){ 0 };
}

void rw_record_slow(struct rw_path *path)
{
	struct rw_port_pair *pair = path->notes->pair;
	struct rw_port_finding finding = { .kind = RW_ENTRY_SLOW, .trouble = RW_TROUBLE_SLOW };

	if (pair->recorded.slow_at && rw_now() < pair->recorded.slow_at + RW_REMINDER_GAP)
		return;
	pair->recorded.slow_at = rw_now();
	rw_append(finding.text, sizeof(finding.text),
		  "it delivers %.0f Mbit/s where the ports report %u", rw_path_megabits(path),
		  path->ends.speed);
	rw_enter_pair(pair, &finding);
}

/* Paths and connections. */

/* A receiver knows of the sender's port only what the fence says. */
enum rw_blame rw_path_blame(const struct rw_path *path)
{
	if (path->notes->pair)
		return verdict_on_pair(path->notes->pair).blame;
	if (!rw_local_status(path->spec.port->index)->up)
		return verdict_on_local(path->spec.port).blame;
	if (rw_link_refused_since(path->conn->peer->link, NULL))
		return RW_BLAME_NEITHER;
	return rw_blame_at_other_end(path->blame);
}

/* Where the blame is unknown, what is known of the ports may yet tell. */
static const struct {
	const char *word;
	enum rw_blame blame;
} failures[RW_CAUSE_KINDS] = {
	[RW_CAUSE_NO_MEMORY] = { "resources", RW_BLAME_NEITHER },
	[RW_CAUSE_NO_RESOURCES] = { "resources", RW_BLAME_NEITHER },
	[RW_CAUSE_INCOMPATIBLE_PORTS] = { "setup", RW_BLAME_NEITHER },
	[RW_CAUSE_NOT_LISTENING] = { "peer_left", RW_BLAME_NEITHER },
	[RW_CAUSE_BAD_MESSAGE] = { "setup", RW_BLAME_NEITHER },
	[RW_CAUSE_NO_PATH] = { "no_path", RW_BLAME_UNKNOWN },
	[RW_CAUSE_QP_ERROR] = { "qp_error", RW_BLAME_UNKNOWN },
	[RW_CAUSE_QP_UNSTOPPABLE] = { "qp_error", RW_BLAME_LOCAL },
	[RW_CAUSE_COUNT_WRONG] = { "data_lost", RW_BLAME_UNKNOWN },
	[RW_CAUSE_STRAY_CHUNK] = { "protocol", RW_BLAME_NEITHER },
	[RW_CAUSE_OVERSIZE] = { "usage", RW_BLAME_NEITHER },
	[RW_CAUSE_TOO_MANY_REQUESTS] = { "usage", RW_BLAME_NEITHER },
	[RW_CAUSE_FLUSH_REFUSED] = { "gpu_access", RW_BLAME_NEITHER },
	[RW_CAUSE_FLUSH_STUCK] = { "gpu_access", RW_BLAME_NEITHER },
	[RW_CAUSE_STAGING_STUCK] = { "gpu_access", RW_BLAME_NEITHER },
	[RW_CAUSE_CUDA_FLUSH] = { "gpu_access", RW_BLAME_NEITHER },
	[RW_CAUSE_PEER_SILENT] = { "peer_silent", RW_BLAME_UNKNOWN },
	[RW_CAUSE_PEER_GONE] = { "peer_left", RW_BLAME_NEITHER },
	[RW_CAUSE_PEER_CLOSED] = { "peer_left", RW_BLAME_NEITHER },
	[RW_CAUSE_DEREGISTERED] = { "usage", RW_BLAME_NEITHER },
};

/* The path that failed, or else any. */
static RW_LOOP_LOCKED const struct rw_path *likeliest_path(const struct rw_conn *conn)
{
	const struct rw_path *found = NULL;

	rw_for_each_path(path, conn)
		if (!rw_path_in(path, RW_PATHS_OPENING) && (!found || path->notes->health.failed))
			found = path;
	return found;
}

/* A home pair that is out: one with a port to blame, if there is such. */
static RW_LOOP_LOCKED const struct rw_port_pair *likeliest_pair(const struct rw_conn *conn)
{
	const struct rw_port_pair *found = NULL;

	for (unsigned i = 0; conn->notes->plan.started && i < rw_home_pair_count(conn); i++) {
		const struct rw_port_pair *pair = rw_home_pair(conn, i);

		if (pair->outage_since && (!found || is_known(verdict_on_pair(pair))))
			found = pair;
	}
	return found;
}

/* A buffer that a NIC refuses, or a peer that never answered TCP, says nothing against a port. */
static bool may_be_a_port(const struct rw_conn *conn, struct rw_cause cause)
{
	if (cause.kind == RW_CAUSE_QP_ERROR)
		return rw_status_is_outage(cause.detail);
	return conn->terms.remote_id || cause.kind != RW_CAUSE_PEER_SILENT;
}

void rw_record_failure(const struct rw_conn *conn, struct rw_cause cause, const char *text)
{
	struct rw_entry entry = { .kind = RW_ENTRY_ERROR,
				  .blame = failures[cause.kind].blame,
				  .cause = cause.at_peer ? "peer_failed"
							 : failures[cause.kind].word };
	const struct rw_port_pair *pair =
		cause.kind == RW_CAUSE_NO_PATH ? likeliest_pair(conn) : NULL;
	const struct rw_path *path = likeliest_path(conn);
	const uint32_t bit = 1U << (cause.at_peer ? RW_CAUSE_KINDS : cause.kind);

	if (conn->peer->recorded_causes & bit || !conn->peer->link)
		return;
	conn->peer->recorded_causes |= bit;
	rw_why_write(&entry.text, "%s", text);
	if (cause.at_peer || !may_be_a_port(conn, cause))
		entry.blame = RW_BLAME_NEITHER;
	else if (entry.blame == RW_BLAME_UNKNOWN && (pair || path))
		entry.blame = pair ? verdict_on_pair(pair).blame : rw_path_blame(path);

	if (pair) {
		entry.duration = rw_now() - pair->outage_since;
		rw_enter_error(conn, pair->port, rw_port_pair_remote(pair)->name, &entry);
	} else if (path) {
		rw_enter_error(conn, path->spec.port, path->ends.remote_name, &entry);
	} else {
		rw_enter_error(conn, conn->device->ports[0], "", &entry);
	}
}
