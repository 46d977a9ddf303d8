#include "transport/recovery/planner.h"

#include "transport/path/fence.h"
#include "transport/path/window.h"
#include "transport/recovery/addresses.h"
#include "transport/recovery/candidates.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/rail.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"
#include "transport/recovery/unreached.h"

/* Each QP of a bond is tied to one link, perhaps by a hash. */
#define PATHS_PER_BOND_MEMBER 4
#define MAX_BOND_PATHS 8U

#define ACTIVE_OR_JOINING (RW_PATH_ACTIVE | RW_PATHS_JOINING)
#define ACTIVE_OR_OPENING (RW_PATH_ACTIVE | RW_PATHS_OPENING)

struct plan {
	struct rw_conn *conn;
	uint64_t now;
	uint64_t wake_at;
	bool established;
	bool urgent;         /* it has no active path */
	bool waiting;        /* for an attempt that is still young */
	bool passed_drained; /* it left out a pair for being drained */
	bool last_resort;    /* and now takes those too */
	bool complete;       /* every home pair has its paths, and there are no others */
};

static void wake_by(struct plan *plan, uint64_t when)
{
	plan->wake_at = RW_MIN(plan->wake_at, when);
}

/* Which paths are wanted. */

static enum rw_rank rank_of(const struct rw_path *path)
{
	return rw_port_pair_rank(path->conn, path->spec.port->index, path->spec.remote_port);
}

static bool shares_port(const struct rw_path *path, const struct rw_port_pair *pair)
{
	return path->spec.port == pair->port || path->spec.remote_port == pair->remote;
}

static RW_LOOP_LOCKED unsigned count_on(const struct rw_conn *conn, const struct rw_port_pair *pair,
					unsigned states)
{
	unsigned count = 0;

	rw_for_each_path(path, conn)
		count += path->notes->pair == pair && rw_path_in(path, states) &&
			 !path->notes->redrawing;
	return count;
}

static RW_LOOP_LOCKED bool is_shunned(const struct rw_path *path)
{
	return rw_port_pair_is_shunned(path->notes->pair);
}

static RW_LOOP_LOCKED bool has_sound_path(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATH_ACTIVE) && !is_shunned(path))
			return true;
	return false;
}

/*
 * A home path that is merely suspect may recover with no help, as NCCL's would. So it is not given
 * up, nor data put elsewhere, while that would leave the connection at the mercy of TCP.
 */
static RW_LOOP_LOCKED bool may_leave_home(struct rw_conn *conn)
{
	struct rw_lifeline_spec specs[RW_MAX_MEMBERS];
	bool at_home = false;
	unsigned count = 0;

	rw_for_each_path(path, conn)
		at_home |= rw_path_in(path, RW_PATHS_CARRYING) && rank_of(path) == RW_RANK_HOME;
	for (unsigned i = 0; i < rw_home_pair_count(conn) && count < RW_MAX_MEMBERS; i++) {
		const struct rw_port_pair *pair = rw_home_pair(conn, i);
		const struct rw_remote_port *remote = rw_port_pair_remote(pair);

		if (!pair->port->nic->dead && !remote->dead &&
		    rw_ports_compatible(rw_local_status(pair->port->index), &remote->status))
			specs[count++] = rw_port_pair_lifeline(pair);
	}
	return !count || rw_lifeline_lay(conn, specs, count) || !at_home;
}

/* Whether a better path does the work of this one, which is on an alternate or shunned. */
static RW_LOOP_LOCKED bool is_redundant(const struct rw_path *path)
{
	bool opening = rw_path_in(path, RW_PATHS_OPENING), shunned = is_shunned(path);
	enum rw_rank rank = rank_of(path);
	unsigned standing = rw_path_standing(path);

	rw_for_each_path(other, path->conn) {
		if (other == path ||
		    !rw_path_in(other, opening ? ACTIVE_OR_JOINING : RW_PATH_ACTIVE))
			continue;
		if (rw_path_in(other, RW_PATHS_JOINING) &&
		    rw_now() > other->entered_at + RW_JOINING_STAGGER)
			continue;
		if (shunned && !is_shunned(other))
			return true;
		if (shunned != is_shunned(other) || rank == RW_RANK_HOME ||
		    rw_path_standing(other) > standing ||
		    (rw_path_standing(other) == standing && !opening && other->id > path->id))
			continue;
		if (rank == RW_RANK_BORROWED || shares_port(other, path->notes->pair))
			return true;
	}
	return false;
}

static RW_LOOP_LOCKED bool pair_is_full(const struct rw_path *path, unsigned states)
{
	return count_on(path->conn, path->notes->pair, states) >=
	       path->conn->notes->plan.paths_per_pair;
}

/* One that was opened to probe may be on addresses that nothing else has tried. */
static RW_LOOP_LOCKED bool needs_probe(const struct rw_path *path)
{
	return !path->ends.probed_at &&
	       (path->spec.connecting != RW_WORK_PROMPT || path->notes->pair->state != RW_PAIR_UP);
}

/* The port that a path borrows at one end, as a bit; 0 if it does not. */
static uint64_t borrowed_port(const struct rw_path *path, bool remote)
{
	if (remote)
		return (uint64_t)rw_path_peer_borrows(path) << path->spec.remote_port;
	return (uint64_t)rw_path_borrows(path) << path->spec.port->index;
}

/* If other ports hold every borrowed slot at that end, a path that is to go anyway goes first. */
static RW_LOOP_LOCKED bool awaits_slot(const struct rw_path *path, bool remote)
{
	uint64_t wanted = borrowed_port(path, remote), held = 0;
	struct rw_path *going = NULL;

	rw_for_each_path(other, path->conn) {
		if (rw_path_in(other, RW_PATHS_UNCHOSEN) || !borrowed_port(other, remote))
			continue;
		held |= borrowed_port(other, remote);
		if (rw_path_in(other, RW_PATHS_FENCED) ||
		    (!going && (rw_path_in(other, RW_PATH_SUSPECT) ||
				(rw_path_in(other, RW_PATH_ACTIVE) && is_shunned(other) &&
				 !is_shunned(path)))))
			going = other;
	}
	if (!wanted || held & wanted || __builtin_popcountll(held) < RW_BORROWED_SLOTS || !going)
		return false;
	if (!rw_path_in(going, RW_PATHS_FENCED) && may_leave_home(path->conn))
		rw_path_raise(going, RW_EV_FENCE);
	return true;
}

static RW_LOOP_LOCKED void decide_ready_paths(struct rw_conn *conn)
{
	rw_for_each_path(path, conn) {
		if (!rw_path_in(path, RW_PATH_READY))
			continue;
		if (needs_probe(path))
			rw_path_raise(path, RW_EV_PROBE);
		else if (is_redundant(path) || pair_is_full(path, ACTIVE_OR_JOINING))
			rw_path_raise(path, RW_EV_DROP);
		else if ((rank_of(path) == RW_RANK_HOME || may_leave_home(conn)) &&
			 !awaits_slot(path, false) && !awaits_slot(path, true))
			rw_path_raise(path, RW_EV_USE);
	}
}

/* Retiring. */

/* The new path is active before the old one is drained. */
static RW_LOOP_LOCKED void mark_retiring(struct rw_conn *conn)
{
	uint32_t denied = 0;

	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn) {
		path->notes->redrawing = path->estimate.congested && rank_of(path) == RW_RANK_HOME;
		denied |= (uint32_t)path->keys.denied << path->slot;
	}
	rw_pool_unlock(conn->pool);

	rw_for_each_path(path, conn) {
		bool replaced = path->notes->redrawing ? pair_is_full(path, RW_PATH_ACTIVE)
						       : is_redundant(path);
		bool unwanted = replaced || denied >> path->slot & 1;

		if (rw_path_in(path, unwanted ? RW_PATH_ACTIVE : RW_PATH_RETIRING))
			rw_path_raise(path, unwanted ? RW_EV_RETIRE : RW_EV_KEEP);
	}
}

static RW_LOOP_LOCKED bool is_to_be_fenced(struct rw_path *path)
{
	bool empty;

	if (!rw_path_in(path, RW_PATH_RETIRING))
		return rw_path_in(path, RW_PATH_SUSPECT) && rw_active_path(path->conn);
	rw_pool_lock(path->conn->pool);
	empty = rw_window_is_empty(path);
	rw_pool_unlock(path->conn->pool);
	return empty;
}

static RW_LOOP_LOCKED void retire_unwanted(struct plan *plan)
{
	rw_for_each_path(path, plan->conn) {
		if (!rw_path_in(path, RW_PATH_ACTIVE) || rank_of(path) != RW_RANK_HOME ||
		    is_shunned(path))
			plan->complete = false;
		if (!rw_path_in(path, RW_PATH_SUSPECT | RW_PATH_RETIRING) ||
		    !may_leave_home(plan->conn))
			continue;
		if (is_to_be_fenced(path)) {
			if (rw_port_pair_is_lossy(path->notes->pair) && has_sound_path(plan->conn))
				rw_report_loss(path->notes->pair, plan->conn);
			else if (rw_path_in(path, RW_PATH_SUSPECT))
				rw_report_detour(path->notes->pair, plan->conn);
			rw_fence_ask(path);
		} else if (rw_path_in(path, RW_PATH_RETIRING)) {
			wake_by(plan, plan->now + RW_RETIRING_POLL);
		}
	}
}

void rw_plan_answered(struct rw_path *path)
{
	if (is_to_be_fenced(path))
		rw_path_raise(path, RW_EV_FENCE);
}

/* Opening. */

/* A home pair is the best hope of a connection with no path, so it does not wait its turn. */
static RW_LOOP_LOCKED bool open_path(const struct plan *plan, struct rw_port_pair *pair)
{
	struct rw_conn *conn = plan->conn;
	struct rw_path_spec spec = rw_port_pair_spec(pair);
	struct rw_path *path;

	if (spec.connecting == RW_WORK_LIKELY_TO_BLOCK && plan->urgent &&
	    rw_port_pair_rank(conn, pair->port->index, pair->remote) == RW_RANK_HOME)
		spec.connecting = RW_WORK_MAY_BLOCK;
	spec.optional = !plan->urgent;
	spec.probe_time = RW_MAX(spec.probe_time, rw_stall_timeout(conn));
	path = rw_path_open(conn, &spec);
	if (!path)
		return false;
	path->notes->pair = pair;
	rw_port_pair_path_opened(pair, path);
	rw_rail_path_opened(path);
	return true;
}

static void wait_until(struct plan *plan, uint64_t until)
{
	if (until > plan->now) {
		plan->waiting = true;
		wake_by(plan, until);
	}
}

/* In a herd an attempt may be queued for long, and a second would only add to the queue. */
static RW_LOOP_LOCKED uint64_t last_step(const struct rw_path *path)
{
	return RW_MAX(path->ends.opened_at,
		      rw_rail_advanced_at(path->spec.port->index, path->spec.remote_port));
}

/* Until when a prober should be waited for, before a worse pair is tried. */
static RW_LOOP_LOCKED uint64_t lead_of(const struct plan *plan, const struct rw_path *prober)
{
	if (rw_path_in(prober, RW_PATH_PROBING))
		return prober->entered_at +
		       (plan->established ? RW_PROBE_STAGGER : RW_FIRST_PROBE_STAGGER);
	if (plan->established)
		return last_step(prober) + RW_OPEN_STAGGER;
	if (rw_rail_fails(prober->spec.port->index, prober->spec.remote_port))
		return prober->ends.opened_at + RW_FIRST_PROBE_STAGGER;
	return rank_of(prober) == RW_RANK_HOME ? UINT64_MAX : last_step(prober) + RW_SCOUT_TIME;
}

/* The same for the pair's present attempts. Congestion is no reason to borrow. */
static RW_LOOP_LOCKED uint64_t stagger(const struct plan *plan, const struct rw_port_pair *pair)
{
	bool home = rw_port_pair_rank(plan->conn, pair->port->index, pair->remote) == RW_RANK_HOME;
	const struct rw_path *prober = pair->prober;
	uint64_t until = 0;

	if (pair->state == RW_PAIR_UP) {
		rw_for_each_path(path, plan->conn)
			if (path->notes->pair == pair && rw_path_in(path, RW_PATHS_OPENING))
				until = RW_MAX(until, last_step(path) + RW_PROVEN_STAGGER);
		return until && home && !plan->established ? UINT64_MAX : until;
	}
	if (home && rw_port_pair_is_congested(pair))
		return pair->failed_at + RW_FIRST_PROBE_TIME;
	if (!prober || pair->failures > (plan->established || pair->ever_up))
		return 0;
	if (pair->sign == RW_SIGN_STALL && rw_path_in(prober, RW_PATH_PROBING))
		until = prober->entered_at + pair->stalled_chunks * RW_STAGGER_PER_CHUNK;
	return RW_MAX(until, lead_of(plan, prober));
}

/* Opens paths on the pair up to that number, as far as its back-off allows. */
static RW_LOOP_LOCKED void supply(struct plan *plan, struct rw_port_pair *pair, unsigned wanted)
{
	struct rw_conn *conn = plan->conn;

	if (rw_port_pair_is_drained(pair) ? !plan->last_resort
					  : rw_port_pair_is_lossy(pair) && !plan->urgent) {
		plan->passed_drained |= rw_port_pair_is_drained(pair);
		if (!plan->urgent)
			rw_port_pair_expire(pair);
		plan->complete = false;
		return;
	}
	while (count_on(conn, pair, ACTIVE_OR_OPENING) < wanted) {
		uint64_t when = rw_port_pair_next_try(pair, plan->urgent || !plan->established);

		if (when > plan->now)
			wake_by(plan, when);
		if (when > plan->now || !open_path(plan, pair))
			break;
	}
	if (count_on(conn, pair, RW_PATH_ACTIVE) >= wanted)
		return;
	plan->complete = false;
	wait_until(plan, stagger(plan, pair));
}

static RW_LOOP_LOCKED void supply_home(struct plan *plan)
{
	struct rw_conn *conn = plan->conn;
	struct rw_why why;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		struct rw_port_pair *pair = rw_home_pair(conn, i);

		/* A pair that cannot even be tried has an outage too. */
		if (!pair->outage_since && rw_describe_unusable(&why, pair)) {
			rw_port_pair_failed(pair, rw_now(), RW_SIGN_EVENT, &why);
			rw_record_ports_changed(pair, false);
		}
		supply(plan, pair, conn->notes->plan.paths_per_pair);
	}
}

static RW_LOOP_LOCKED bool port_is_taken(const struct rw_conn *conn,
					 const struct rw_port_pair *pair)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATH_ACTIVE) && !is_shunned(path) &&
		    shares_port(path, pair))
			return true;
	return false;
}

static RW_LOOP_LOCKED bool needs_no_probe(const struct plan *plan, const struct rw_port_pair *pair)
{
	return pair->state == RW_PAIR_UP &&
	       (!plan->established || plan->now < pair->worked_at + RW_PROOF_LIFE ||
		count_on(plan->conn, pair, ACTIVE_OR_OPENING));
}

static RW_LOOP_LOCKED void supply_in_turn(struct plan *plan, const uint64_t *list, unsigned count,
					  enum rw_pass pass)
{
	struct rw_conn *conn = plan->conn;

	if (pass == RW_PASS_NEW_ROUND)
		conn->notes->plan.round_began = rw_now();
	for (unsigned i = 0; i < count && !plan->waiting; i++) {
		struct rw_port_pair *pair =
			rw_port_pair_get(conn->peer, rw_port_at(rw_candidate_local(list[i])),
					 rw_candidate_remote(list[i]));
		const struct rw_path *scout;

		if (!pair || port_is_taken(conn, pair))
			continue;
		if (!needs_no_probe(plan, pair)) {
			if (!rw_has_turn(conn, pair, pass))
				continue;
			scout = rw_rail_scout(pair->port->index, pair->remote);
			if (scout && !pair->prober) {
				wait_until(plan, lead_of(plan, scout));
				continue;
			}
			rw_port_pair_expire(pair);
		}
		supply(plan, pair, 1);
	}
}

static RW_LOOP_LOCKED void supply_alternates(struct plan *plan)
{
	struct rw_conn *conn = plan->conn;
	enum rw_pass pass = RW_PASS_SPREAD;
	const uint64_t *list;
	unsigned count;

	if (plan->now > conn->notes->plan.denied_until)
		conn->notes->plan.denied_local = conn->notes->plan.denied_remote = 0;
	count = rw_candidates(conn, has_sound_path(conn) ? RW_RANK_MEMBERS : RW_RANK_BORROWED,
			      &list);

	do
		supply_in_turn(plan, list, count, pass);
	while (pass++ != RW_PASS_NEW_ROUND && !plan->waiting && rw_may_try_more(conn));
}

static RW_LOOP_LOCKED void supply_all(struct plan *plan)
{
	plan->waiting = false;
	supply_home(plan);
	rw_for_each_path(path, plan->conn)
		if (rw_path_in(path, RW_PATHS_JOINING) && !has_sound_path(plan->conn))
			wait_until(plan, path->entered_at + RW_JOINING_STAGGER);
	if (plan->complete)
		plan->conn->notes->plan.round_began = plan->now;
	else if (!plan->waiting && plan->conn->terms.recovery)
		supply_alternates(plan);
}

/* Someone may be about to pull that cable, so the other ports get a lead. */
static RW_LOOP_LOCKED void supply_drained(struct plan *plan)
{
	uint64_t *since = &plan->conn->notes->plan.drained_passed_at;

	if (!plan->urgent || !plan->passed_drained) {
		*since = 0;
		return;
	}
	if (!*since)
		*since = plan->now;
	plan->last_resort = !plan->waiting || plan->now >= *since + RW_DRAINED_STAGGER;
	if (plan->last_resort)
		supply_all(plan);
}

/* The nearest port is tried first, and has the most useful reason. */
void rw_plan_denied(const struct rw_path *path, bool local, const struct rw_why *why)
{
	struct rw_conn_notes *notes = path->conn->notes;

	if (local)
		notes->plan.denied_local |= UINT64_C(1) << path->spec.port->index;
	else
		notes->plan.denied_remote |= UINT64_C(1) << path->spec.remote_port;
	notes->plan.denied_until = rw_now() + RW_DENIAL_TIME;

	if (notes->plan.denial)
		return;
	notes->plan.denial = malloc(sizeof(*notes->plan.denial));
	if (notes->plan.denial)
		rw_why_write(notes->plan.denial, "The %s cannot borrow %s",
			     local ? "sender" : "receiver", why->text);
}

void rw_plan_forget_denial(struct rw_conn *conn)
{
	free(conn->notes->plan.denial);
	conn->notes->plan.denial = NULL;
}

/* The outcome. */

/* It works again, but the traffic has another path and does not return yet. */
static RW_LOOP_LOCKED bool is_held_off(const struct plan *plan, const struct rw_port_pair *pair)
{
	return !plan->urgent && plan->now < pair->hold_until &&
	       !count_on(plan->conn, pair, ACTIVE_OR_OPENING);
}

/* Past set-up a prober's lead is so short that one on a sound pair may lose it. */
static RW_LOOP_LOCKED void judge_late_prober(const struct plan *plan, struct rw_port_pair *pair)
{
	static const struct rw_why unanswered = { "a full-size probe got no answer" };
	static const struct rw_why stuck = { "a new path has not come up" };
	const uint64_t opened_at = pair->prober->ends.opened_at;

	if (!plan->established || plan->now > opened_at + RW_LONG_OUTAGE)
		rw_port_pair_failed(pair, opened_at, RW_SIGN_OPENING,
				    plan->established ? &stuck : &unanswered);
}

static RW_LOOP_LOCKED void report_outages(const struct plan *plan)
{
	struct rw_conn *conn = plan->conn;
	uint64_t quiet = plan->established ? RW_QUIET_OUTAGE : RW_LONG_OUTAGE;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		struct rw_port_pair *pair = rw_home_pair(conn, i);

		if (rw_port_pair_is_shunned(pair) && !plan->urgent)
			continue;
		if (!plan->urgent && !plan->waiting && pair->prober && !pair->outage_since &&
		    !count_on(conn, pair, RW_PATH_ACTIVE))
			judge_late_prober(plan, pair);
		if (!pair->outage_since || (pair->state == RW_PAIR_UP && !is_held_off(plan, pair)))
			continue;
		if (!plan->urgent)
			rw_report_detour(pair, conn);
		else if ((!plan->waiting || !plan->established) &&
			 plan->now - pair->outage_since > quiet)
			rw_report_no_path(pair, conn);
	}
}

static RW_LOOP_LOCKED void report_drains(const struct plan *plan)
{
	bool trying = plan->waiting || has_sound_path(plan->conn);

	rw_for_each_path(path, plan->conn)
		trying |= rw_path_in(path, RW_PATHS_OPENING);
	rw_for_each_path(path, plan->conn)
		if (!trying && rw_path_in(path, RW_PATH_ACTIVE) &&
		    rw_port_pair_is_drained(path->notes->pair))
			rw_report_kept(path->notes->pair, plan->conn);
}

static RW_LOOP_LOCKED void conclude(const struct plan *plan)
{
	struct rw_conn *conn = plan->conn;

	rw_pool_lock(conn->pool);
	rw_conn_set_unsettled(conn, !plan->complete);
	rw_pool_unlock(conn->pool);

	if (!plan->urgent) {
		if (has_sound_path(conn))
			rw_plan_forget_denial(conn);
		if (!plan->waiting)
			rw_conn_establish(conn);
	} else if (conn->notes->grace.stuck_for > rw_grace()) {
		rw_fail_without_path(conn, conn->notes->grace.stuck_for);
	} else if (rw_conn_is_unroutable(conn)) {
		rw_fail_without_route(conn, conn->notes->grace.stuck_for);
	}
}

/* The start. */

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

static RW_LOOP_LOCKED RW_POOL_LOCKED void set_width(struct rw_conn *conn, unsigned paths_per_pair)
{
	struct rw_conn_notes *notes = conn->notes;

	notes->plan.awaits_load = bond_paths(conn) > paths_per_pair;
	while (paths_per_pair * rw_home_pair_count(conn) > RW_MAX_LIVE_PATHS)
		paths_per_pair--;
	notes->plan.paths_per_pair = (uint8_t)paths_per_pair;
	rw_schedule_set_width(conn, paths_per_pair, notes->plan.awaits_load);
}

static RW_LOOP_LOCKED bool could_ever_connect(const struct rw_conn *conn)
{
	for (unsigned local = 0; local < rw_port_count(); local++)
		for (unsigned remote = 0; remote < conn->peer->port_count; remote++)
			if (rw_ports_compatible(rw_local_status(local),
						&conn->peer->ports[remote].status))
				return true;
	return false;
}

static RW_LOOP_LOCKED void start(struct rw_conn *conn)
{
	struct rw_why why;

	for (unsigned i = 0; i < rw_home_pair_count(conn); i++) {
		if (!rw_port_pair_get(conn->peer, rw_home_port(conn, i), rw_home_remote(conn, i))) {
			rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(NO_MEMORY), RW_NO_MEMORY);
			return;
		}
	}
	if (!could_ever_connect(conn) && rw_describe_unusable(&why, rw_home_pair(conn, 0))) {
		rw_fail_incompatible(conn, &why);
		return;
	}

	conn->notes->plan.started = true;
	rw_pool_lock(conn->pool);
	set_width(conn, (unsigned)rw_settings.qps_per_connection);
	rw_pool_unlock(conn->pool);
}

/* Returns whether it is in use. An idle connection is put in order at its next use. */
static RW_LOOP_LOCKED bool take_stock(struct rw_conn *conn)
{
	bool busy;

	rw_pool_lock(conn->pool);
	if (conn->notes->plan.awaits_load && !conn->schedule.may_grow)
		set_width(conn, bond_paths(conn));
	rw_conn_set_unsettled(conn, true);
	busy = conn->use.busy;
	rw_pool_unlock(conn->pool);
	return busy;
}

uint64_t rw_plan(struct rw_conn *conn)
{
	struct plan plan = { conn, rw_now(), UINT64_MAX, rw_conn_in(conn, RW_CONN_ESTABLISHED),
			     .complete = true };

	if (!conn->notes->plan.started)
		start(conn);
	decide_ready_paths(conn);
	if (!rw_conn_in(conn, RW_CONNS_RUNNING) || !take_stock(conn))
		return UINT64_MAX;

	mark_retiring(conn);
	plan.urgent = !rw_active_path(conn);
	retire_unwanted(&plan);
	supply_all(&plan);
	supply_drained(&plan);
	conn->notes->plan.displaced =
		!plan.complete && (conn->notes->plan.displaced || plan.passed_drained);
	if (conn->terms.recovery) {
		report_outages(&plan);
		report_drains(&plan);
	}
	conclude(&plan);
	return plan.wake_at;
}
