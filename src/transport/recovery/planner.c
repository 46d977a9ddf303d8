#include "transport/recovery/planner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/sender.h"
#include "transport/path/ending.h"
#include "transport/path/fence.h"
#include "transport/path/opening.h"
#include "transport/path/ports.h"
#include "transport/recovery/candidates.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/report.h"
#include "transport/recovery/watchdog.h"

/* The lead that an attempt on one pair has before the next pair is tried beside it. */
#define RECOVERY_STAGGER (30 * RW_MSEC)
#define PROBE_STAGGER (3 * RW_MSEC) /* what is left of it once the probe is out */

#define FIRST_PROBE_STAGGER (250 * RW_MSEC)
#define PROOF_LIFE RW_SEC /* of a stand-in that carries nothing */

/* Each queue pair of a bond is tied to one link, perhaps by a hash. */
#define PATHS_PER_BOND_MEMBER 4
#define MAX_BOND_PATHS 8U

#define LEAVING_POLL RW_MSEC
#define QUIET_OUTAGE RW_SEC /* one that ends sooner gets a single line */

struct review {
	struct rw_conn *conn;
	uint64_t now;
	uint64_t wake_at;
	bool urgent;   /* it has no healthy path */
	bool waiting;  /* for an attempt that is still young */
	bool complete; /* every home pair has its paths, and there are no others */
};

static void wake_by(struct review *review, uint64_t when)
{
	review->wake_at = RW_MIN(review->wake_at, when);
}

static bool is_trial(const struct rw_path *path)
{
	return path->state < RW_PATH_LIVE;
}

static enum rw_rank rank_of(const struct rw_path *path)
{
	return rw_port_pair_rank(path->conn, path->port->index, path->pair->remote);
}

static bool share_port(const struct rw_port_pair *a, const struct rw_port_pair *b)
{
	return a->port == b->port || a->remote == b->remote;
}

struct rw_path *rw_active_path(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_healthy(path))
			return path;
	return NULL;
}

/* Paths on the pair that are in good order, or have got at least that far. */
static unsigned count_on(const struct rw_conn *conn, const struct rw_port_pair *pair,
			 enum rw_path_state from)
{
	unsigned count = 0;

	rw_for_each_path(path, conn)
		count += path->pair == pair && path->state >= from &&
			 (is_trial(path) || (rw_path_healthy(path) && !path->redrawing));
	return count;
}

static bool does_work_of(const struct rw_path *path, const struct rw_path *alternate)
{
	return rank_of(alternate) == RW_RANK_BORROWED || share_port(path->pair, alternate->pair);
}

/* Whether a better path does the work of this stand-in. */
static bool redundant(const struct rw_path *path)
{
	enum rw_rank rank = rank_of(path);

	rw_for_each_path(other, path->conn) {
		bool joining = other->state == RW_PATH_JOINING && is_trial(path);

		if (other == path || rank == RW_RANK_HOME || !(rw_path_healthy(other) || joining))
			continue;
		if (rank_of(other) > rank ||
		    (rank_of(other) == rank && !is_trial(path) && other->id > path->id))
			continue;
		if (does_work_of(other, path))
			return true;
	}
	return false;
}

bool rw_planner_wants(const struct rw_path *path)
{
	const struct rw_conn *conn = path->conn;

	return !redundant(path) &&
	       count_on(conn, path->pair, RW_PATH_JOINING) < conn->sender.paths_per_pair;
}

bool rw_planner_wants_rid_of(struct rw_path *path)
{
	bool idle;

	rw_conn_lock(path->conn);
	idle = path->posted == path->completed;
	rw_conn_unlock(path->conn);
	if (path->leaving && idle)
		return true;
	return path->suspect && rw_active_path(path->conn);
}

/* The new path is live before the old one is drained. */
static bool replaced(const struct rw_path *path)
{
	const struct rw_conn *conn = path->conn;

	if (path->redrawing)
		return count_on(conn, path->pair, RW_PATH_LIVE) >= conn->sender.paths_per_pair;
	return redundant(path);
}

static void mark_leaving(struct rw_conn *conn)
{
	rw_conn_lock(conn);
	rw_for_each_path(path, conn)
		path->redrawing = path->congested && rank_of(path) == RW_RANK_HOME;
	rw_for_each_path(path, conn)
		if (path->state == RW_PATH_LIVE)
			path->leaving = path->unfit || replaced(path);
	rw_conn_paths_changed(conn);
	rw_sender_pump(conn);
	rw_conn_unlock(conn);
}

static void retire_unwanted(struct review *review)
{
	rw_for_each_path(path, review->conn) {
		if (!rw_path_healthy(path) || rank_of(path) != RW_RANK_HOME)
			review->complete = false;
		if (path->state != RW_PATH_LIVE)
			continue;

		if (rw_planner_wants_rid_of(path)) {
			if (path->suspect)
				rw_report_detour(path->pair, review->conn);
			rw_fence_if_answered(path);
		} else if (path->leaving) {
			wake_by(review, review->now + LEAVING_POLL);
		}
	}
}

static bool has_trial_on(const struct rw_conn *conn, const struct rw_port_pair *pair)
{
	return count_on(conn, pair, RW_PATH_OPENING) > count_on(conn, pair, RW_PATH_LIVE);
}

/* Until when the pair's present attempt should be waited for, before a worse pair is tried. */
static uint64_t stagger(const struct rw_conn *conn, const struct rw_port_pair *pair)
{
	const struct rw_path *prover = pair->prover;

	if (pair->proven)
		return has_trial_on(conn, pair) ? UINT64_MAX : 0;
	if (!prover || pair->failures > (conn->established || pair->ever_proven))
		return 0;

	if (conn->established && prover->state == RW_PATH_OPEN)
		return RW_MIN(prover->opened_at + RECOVERY_STAGGER,
			      prover->waiting_since + PROBE_STAGGER);
	if (conn->established)
		return prover->opened_at + RECOVERY_STAGGER;
	return prover->state == RW_PATH_OPEN ? prover->waiting_since + FIRST_PROBE_STAGGER
					     : UINT64_MAX;
}

/* Opens paths on the pair up to that number, as far as its back-off allows. */
static void supply(struct review *review, struct rw_port_pair *pair, unsigned wanted)
{
	struct rw_conn *conn = review->conn;
	uint64_t until;

	while (count_on(conn, pair, RW_PATH_OPENING) < wanted) {
		uint64_t when = rw_port_pair_next_try(pair, review->urgent || !conn->established);

		if (when > review->now)
			wake_by(review, when);
		if (when > review->now || !rw_trial_start(conn, pair))
			break;
	}
	if (count_on(conn, pair, RW_PATH_LIVE) >= wanted)
		return;

	review->complete = false;
	until = stagger(conn, pair);
	if (until > review->now) {
		review->waiting = true;
		wake_by(review, until);
	}
}

/* A pair that cannot even be tried has an outage too. */
static void note_unusable(struct rw_port_pair *pair)
{
	struct rw_why why;

	if (!pair->outage_since && rw_describe_unusable(&why, pair))
		rw_port_pair_failed(pair, rw_now(), RW_CAUSE_EVENT, &why);
}

static void supply_home(struct review *review)
{
	struct rw_conn *conn = review->conn;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		struct rw_port_pair *pair = rw_home_pair(conn, i);

		note_unusable(pair);
		supply(review, pair, conn->sender.paths_per_pair);
	}
}

static bool port_is_taken(const struct rw_conn *conn, const struct rw_port_pair *pair)
{
	rw_for_each_path(path, conn)
		if (rw_path_healthy(path) && share_port(path->pair, pair))
			return true;
	return false;
}

/* An outage may have taken with it a stand-in that was proven in an earlier one. */
static bool needs_no_probe(const struct review *review, const struct rw_port_pair *pair)
{
	return pair->proven &&
	       (!review->conn->established || review->now < pair->worked_at + PROOF_LIFE ||
		count_on(review->conn, pair, RW_PATH_OPENING));
}

static void supply_in_turn(struct review *review, const uint64_t *list, unsigned count,
			   enum rw_pass pass)
{
	struct rw_conn *conn = review->conn;

	if (pass == RW_PASS_NEW_ROUND)
		conn->sender.round_began = rw_now();
	for (unsigned i = 0; i < count && !review->waiting; i++) {
		struct rw_port_pair *pair =
			rw_port_pair_get(conn->peer, rw_port_at(rw_candidate_local(list[i])),
					 rw_candidate_remote(list[i]));

		if (!pair || port_is_taken(conn, pair))
			continue;
		if (!needs_no_probe(review, pair)) {
			if (!rw_has_turn(conn, pair, pass))
				continue;
			pair->proven = false;
		}
		supply(review, pair, 1);
	}
}

static void supply_alternates(struct review *review)
{
	struct rw_conn *conn = review->conn;
	enum rw_pass pass = RW_PASS_SPREAD;
	const uint64_t *list;
	unsigned count;

	if (review->now > conn->sender.denied_until)
		conn->sender.denied_local = conn->sender.denied_remote = 0;
	count = rw_candidates(conn, review->urgent ? RW_RANK_BORROWED : RW_RANK_MEMBERS, &list);

	do
		supply_in_turn(review, list, count, pass);
	while (pass++ != RW_PASS_NEW_ROUND && !review->waiting && rw_may_try_more(conn));
}

/* It works again, but the traffic has another path and does not return yet. */
static bool is_held_off(const struct review *review, const struct rw_port_pair *pair)
{
	return !review->urgent && review->now < pair->calm_at &&
	       !count_on(review->conn, pair, RW_PATH_OPENING);
}

static void report_outages(const struct review *review)
{
	static const struct rw_why unanswered = { "a full-size probe got no answer" };
	struct rw_conn *conn = review->conn;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		struct rw_port_pair *pair = rw_home_pair(conn, i);

		if (!review->urgent && !review->waiting && pair->prover && !pair->outage_since &&
		    !count_on(conn, pair, RW_PATH_LIVE))
			rw_port_pair_failed(pair, pair->prover->opened_at, RW_CAUSE_TRIAL,
					    &unanswered);
		if (!pair->outage_since || (pair->proven && !is_held_off(review, pair)))
			continue;
		if (!review->urgent)
			rw_report_detour(pair, conn);
		else if (conn->established && review->now - pair->outage_since > QUIET_OUTAGE)
			rw_report_no_path(pair, conn);
	}
}

static unsigned bond_paths(const struct rw_conn *conn)
{
	unsigned members = 1;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		const struct rw_port_pair *pair = rw_home_pair(conn, i);

		members = RW_MAX(members, RW_MAX(pair->port->bond_members,
						 rw_port_pair_remote(pair)->bond_members));
	}
	return members > 1 ? RW_MIN(members * PATHS_PER_BOND_MEMBER, MAX_BOND_PATHS) : 1;
}

/* With the pool's lock. */
static void raise_paths_per_pair(struct rw_conn *conn, unsigned wanted)
{
	while (wanted * rw_home_pair_count(conn) > RW_MAX_LIVE_PATHS)
		wanted--;
	conn->sender.paths_per_pair = (uint8_t)RW_MAX(conn->sender.paths_per_pair, wanted);
}

/* Returns whether it is in use. */
static bool take_stock(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;
	bool busy;

	rw_conn_lock(conn);
	if (sender->awaits_load && !sender->may_grow) {
		sender->awaits_load = false;
		raise_paths_per_pair(conn, bond_paths(conn));
	}
	conn->unsettled = true;
	busy = conn->busy;
	rw_conn_unlock(conn);
	return busy;
}

/* A dead NIC stays dead. The last count may still finish what is open, so that is waited for. */
static bool hopeless(const struct rw_conn *conn)
{
	bool here = false, there = false;

	rw_for_each_path(path, conn)
		if (path->state == RW_PATH_FENCING)
			return false;
	for (unsigned i = 0; i < rw_port_count(); i++)
		here |= !rw_port_at(i)->nic->dead;
	for (unsigned i = 0; i < conn->peer->port_count; i++)
		there |= !conn->peer->ports[i].dead;
	return conn->sender.stuck_for && !(here && there);
}

static void conclude(const struct review *review)
{
	struct rw_conn *conn = review->conn;

	if (!review->urgent) {
		free(conn->sender.denial);
		conn->sender.denial = NULL;
		if (!review->waiting)
			conn->established = true;
	} else if (hopeless(conn)) {
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR,
			     "every NIC at one end has raised IBV_EVENT_DEVICE_FATAL. Check dmesg "
			     "on both hosts, and restart the job.");
		return;
	} else if (conn->sender.stuck_for > rw_grace()) {
		rw_fail_without_path(conn, conn->sender.stuck_for);
		return;
	}

	rw_conn_lock(conn);
	conn->unsettled = !review->complete;
	rw_conn_unlock(conn);
	rw_watchdog_review_at(conn, review->wake_at);
}

void rw_planner_review(struct rw_conn *conn)
{
	struct review review = { conn, rw_now(), UINT64_MAX, .complete = true };

	if (!take_stock(conn))
		return; /* an idle connection is put in order at its next use */

	mark_leaving(conn);
	review.urgent = !rw_active_path(conn);
	retire_unwanted(&review);
	supply_home(&review);
	if (review.complete)
		conn->sender.round_began = review.now;
	else if (!review.waiting && conn->recovery)
		supply_alternates(&review);
	if (conn->recovery)
		report_outages(&review);
	conclude(&review);
}

static bool could_ever_connect(const struct rw_conn *conn)
{
	for (unsigned local = 0; local < rw_port_count(); local++)
		for (unsigned remote = 0; remote < conn->peer->port_count; remote++)
			if (rw_ports_compatible(rw_local_status(local),
						&conn->peer->ports[remote].status))
				return true;
	return false;
}

static bool make_home_pairs(struct rw_conn *conn)
{
	for (unsigned i = 0; i < rw_home_pair_count(conn); i++)
		if (!rw_port_pair_get(conn->peer, rw_home_port(conn, i), rw_home_remote(conn, i)))
			return false;
	return true;
}

void rw_planner_start(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;
	struct rw_why why;

	if (!make_home_pairs(conn)) {
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_NO_MEMORY);
		return;
	}
	if (!could_ever_connect(conn) && rw_describe_unusable(&why, rw_home_pair(conn, 0))) {
		rw_conn_fail(conn, NCCL_INVALID_USAGE,
			     "%s. Make NCCL_IB_HCA, NCCL_IB_GID_INDEX, NCCL_IB_ADDR_FAMILY and "
			     "NCCL_IB_ROCE_VERSION_NUM choose alike on both hosts.",
			     why.text);
		return;
	}

	rw_conn_lock(conn);
	raise_paths_per_pair(conn, (unsigned)rw_settings.qps_per_connection);
	sender->may_grow = sender->awaits_load = bond_paths(conn) > sender->paths_per_pair;
	rw_conn_unlock(conn);
	rw_planner_review(conn);
}
