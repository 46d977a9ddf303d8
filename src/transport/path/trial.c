/* The sender's part in opening a path. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "transport/net/sender.h"
#include "transport/path/ending.h"
#include "transport/path/keys.h"
#include "transport/path/opening.h"
#include "transport/queue/completion.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/report.h"

#define FIRST_PROBE_TIME RW_SEC
#define LONGEST_PROBE_TIME (3 * RW_SEC)
#define BAR_TIME (5 * RW_SEC)
#define FLOW_LABEL_MASK 0xfffffU
#define DEFAULT_SPEED 10000

void rw_trial_drop(struct rw_path *path)
{
	if (path->announced)
		rw_conn_tell(path->conn, path, &(struct rw_message){ .type = RW_MSG_DROP });
	rw_path_retire(path);
}

void rw_trial_failed(struct rw_path *path, const struct rw_why *why)
{
	if (path->pair->prover == path)
		rw_port_pair_proof_failed(path->pair, why);
	else
		rw_port_pair_failed(path->pair, path->opened_at, RW_CAUSE_TRIAL, why);
	rw_conn_review_soon(path->conn);
	rw_trial_drop(path);
}

/* A first path that lacks a resource will not get it by waiting. */
static void trial_lacks_resources(struct rw_path *path, const struct rw_why *why)
{
	if (path->conn->established || path->port->nic->dead ||
	    rw_port_pair_remote(path->pair)->dead)
		rw_trial_failed(path, why);
	else
		rw_conn_fail(path->conn, NCCL_SYSTEM_ERROR, "cannot connect %s to %s: %s",
			     path->port->name, path->remote_name, why->text);
}

/* The pair is sound, but this connection's buffers may not use one of its ports. */
static void trial_denied(struct rw_path *path, bool local, const struct rw_why *why)
{
	struct rw_sender *sender = &path->conn->sender;

	if (local)
		sender->denied_local |= UINT64_C(1) << path->port->index;
	else
		sender->denied_remote |= UINT64_C(1) << path->pair->remote;
	sender->denied_until = rw_now() + BAR_TIME;

	/* The nearest port is tried first, and has the most useful reason. */
	if (!sender->denial) {
		sender->denial = malloc(sizeof(*why));
		if (sender->denial)
			rw_why_write(sender->denial, "The %s cannot borrow %s",
				     local ? "sender" : "receiver", why->text);
	}
	rw_conn_review_soon(path->conn);
	rw_trial_drop(path);
}

static void go_live(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	rw_schedule_add(path);
	rw_path_set_state(path, RW_PATH_LIVE);
	rw_conn_lock(conn);
	rw_sender_pump(conn);
	rw_conn_wake(conn);
	rw_conn_unlock(conn);
}

static void use(struct rw_path *path)
{
	rw_conn_tell(path->conn, path, &(struct rw_message){ .type = RW_MSG_USE });
	if (path->remote_lane < path->conn->sender.remote_members)
		go_live(path);
}

void rw_on_keys(struct rw_path *path, const struct rw_message *message)
{
	if (path->state != RW_PATH_JOINING)
		return;
	path->early_keys = malloc(sizeof(*path->early_keys));
	if (!path->early_keys) {
		rw_conn_fail(path->conn, NCCL_SYSTEM_ERROR, RW_NO_MEMORY);
		return;
	}
	*path->early_keys = message->keys.early;
	path->remote_lane = (uint8_t)(path->conn->sender.remote_members + message->keys.lane);
	go_live(path);
}

static void lane_filled(struct rw_path *path, int err)
{
	if (err)
		trial_denied(path, true, &path->why);
	else
		use(path);
}

/* Buffers are registered on a borrowed port only now that it is known to be of use. */
static void join(struct rw_path *path)
{
	if (!rw_planner_wants(path)) {
		rw_conn_review_soon(path->conn);
		rw_trial_drop(path);
		return;
	}

	rw_path_set_state(path, RW_PATH_JOINING);
	if (!rw_lane_borrowed(path))
		use(path);
	else if (rw_lane_reserve(path))
		rw_path_run(path, rw_lane_fill, lane_filled);
	else
		rw_trial_failed(path, &path->why);
}

static uint64_t probe_time(const struct rw_path *path)
{
	uint64_t time = FIRST_PROBE_TIME + path->pair->failures * FIRST_PROBE_TIME / 4;

	return RW_MAX(RW_MIN(time, LONGEST_PROBE_TIME), path->conn->stall_timeout);
}

/* A failed probe is a fault like any other, and reaches rw_trial_failed() that way. */
static void await_probe(struct rw_timer *timer)
{
	struct rw_path *path = rw_path_of_timer(timer);
	uint64_t now = rw_now();
	bool answered;

	rw_conn_lock(path->conn);
	rw_poll_all(path->conn->pool, path->berth.cq);
	answered = path->probes_answered;
	rw_conn_unlock(path->conn);

	if (answered) {
		if (path->pair->prover == path)
			path->pair->prover = NULL;
		rw_port_pair_proved(path);
		join(path);
	} else if (now - path->waiting_since < probe_time(path)) {
		rw_path_set_timer(path, await_probe, now);
	} else {
		rw_why_write(&path->why, "a full-size probe on QP %u got no answer in %.1f s",
			     path->qp.address.qpn, rw_seconds(now - path->waiting_since));
		rw_trial_failed(path, &path->why);
	}
}

static int connect_job(struct rw_path *path)
{
	struct rw_qp_route route = {
		.service_level = path->conn->service_level,
		.traffic_class = path->conn->traffic_class,
		.flow_label = rw_settings.redraw ? (uint32_t)rw_random() & FLOW_LABEL_MASK : 0,
	};

	return rw_qp_connect(&path->qp, &path->remote, &route, &path->why);
}

static void connected(struct rw_path *path, int err)
{
	if (err) {
		rw_trial_failed(path, &path->why);
		return;
	}

	rw_report_mtu(path);
	rw_path_set_state(path, RW_PATH_OPEN);
	if (path->pair->proven && path->pair->prover != path) {
		join(path);
		return;
	}
	rw_conn_lock(path->conn);
	rw_path_probe(path, 128U << RW_MIN(path->qp.address.mtu, path->remote.mtu));
	rw_conn_unlock(path->conn);
	if (path->pair->prover == path) /* its lead over the next pair now runs out sooner */
		rw_peer_wake(path->conn->peer);
	await_probe(&path->timer);
}

void rw_on_opened(struct rw_path *path, const struct rw_message *message)
{
	if (path->job != rw_path_make_qp || !path->announced)
		return;
	path->remote = message->open.qp;
	path->probe_address = message->open.address;
	path->probe_key = message->open.key;
	rw_path_run_at_risk(path, path->risk, connect_job, connected);
}

void rw_on_refused(struct rw_path *path, const struct rw_message *message)
{
	struct rw_why why;

	if (path->state == RW_PATH_JOINING && message->trouble.hard) {
		trial_denied(path, false, &message->trouble.why);
		return;
	}
	if (path->state > RW_PATH_JOINING)
		return;
	rw_why_write(&why, "at the receiver, %s", message->trouble.why.text);
	if (message->trouble.hard)
		trial_lacks_resources(path, &why);
	else
		rw_trial_failed(path, &why);
}

static void created(struct rw_path *path, int err)
{
	struct rw_message message = { .type = RW_MSG_OPEN };

	if (err) {
		trial_lacks_resources(path, &path->why);
		return;
	}
	message.open.qp = path->qp.address;
	message.open.risk = path->risk;
	message.open.address = (uintptr_t)path->conn->ring.data;
	message.open.key = path->ring_keys.remote;
	message.open.port = (uint8_t)path->pair->remote;
	memcpy(message.open.gid, path->remote.gid.raw, sizeof(message.open.gid));
	memcpy(message.open.port_name, path->port->name, sizeof(message.open.port_name));
	path->announced = true;
	rw_conn_tell(path->conn, path, &message);
}

static void aim(struct rw_path *path, struct rw_port_pair *pair)
{
	const struct rw_sender *sender = &path->conn->sender;
	const struct rw_remote_port *remote = rw_port_pair_remote(pair);
	uint8_t remote_gid;

	path->pair = pair;
	rw_port_pair_addresses(pair, &path->gid, &remote_gid);
	pair->local_gid = path->status.gids[path->gid];
	pair->remote_gid = path->remote.gid = remote->status.gids[remote_gid];
	memcpy(path->remote_name, remote->name, sizeof(path->remote_name));
	path->speed = RW_MIN(path->status.speed, remote->status.speed);
	if (!path->speed)
		path->speed = DEFAULT_SPEED;

	path->remote_lane = RW_MAX_LANES;
	for (uint8_t i = sender->remote_members; i--;)
		if (sender->remote_ports[i] == pair->remote)
			path->remote_lane = i;
}

bool rw_trial_start(struct rw_conn *conn, struct rw_port_pair *pair)
{
	struct rw_path *path = NULL;
	unsigned slot = 0;

	while (slot < RW_MAX_PATHS && conn->paths[slot])
		slot++;
	/* An offer that has no credit to give names path 0. */
	if (!(uint16_t)++conn->sender.last_path_id)
		conn->sender.last_path_id++;
	if (slot < RW_MAX_PATHS)
		path = rw_path_create(conn, pair->port, slot, conn->sender.last_path_id);
	if (!path)
		return false;

	aim(path, pair);
	if (!pair->proven) {
		pair->prover = path;
		pair->tried_at = rw_now();
		path->risk = RW_RISK_UNPROVEN;
	}
	rw_path_run(path, rw_path_make_qp, created);
	return true;
}
