/* A path's state machine, and its lifetime. open.c and fence.c do the work of its states. */
#include "transport/path/path.h"

#include <string.h>

#include "transport/path/fence.h"
#include "transport/path/keys.h"
#include "transport/path/observer.h"
#include "transport/path/open.h"
#include "transport/path/scheduler.h"
#include "transport/queue/cq.h"

/* Nothing wakes the service thread for a completion, so it looks: often at first, then less. */
#define SHORTEST_POLL (100 * RW_USEC)
#define LONGEST_POLL (50 * RW_MSEC)

#define S RW_SENDER
#define R RW_RECEIVER
#define ANY_STATE (~0U)

/* The first row that fits is taken. */
static const struct transition {
	unsigned roles;
	unsigned from;
	enum rw_path_event event;
	enum rw_path_state next;
	void (*action)(struct rw_path *path);
	void (*read)(struct rw_path *path, const struct rw_message *message); /* comes first */
} transitions[] = {
	/* clang-format off */
	/* Opening. */
	{ S,     RW_PATH_CREATING,     RW_EV_DONE,   RW_PATH_ANNOUNCED,    NULL, NULL },
	{ R,     RW_PATH_CREATING,     RW_EV_DONE,   RW_PATH_CONNECTING,   NULL, NULL },
	{ S,     RW_PATH_ANNOUNCED,    RW_EV_OPENED, RW_PATH_CONNECTING,   NULL, rw_open_take_opened },
	{ S | R, RW_PATH_CONNECTING,   RW_EV_DONE,   RW_PATH_READY,        NULL, NULL },
	{ S,     RW_PATH_READY,        RW_EV_PROBE,  RW_PATH_PROBING,      NULL, NULL },
	{ S,     RW_PATH_PROBING,      RW_EV_DONE,   RW_PATH_READY,        NULL, NULL },
	{ S | R, RW_PATH_READY,        RW_EV_USE,    RW_PATH_KEYING,       NULL, NULL },
	{ S | R, RW_PATH_KEYING,       RW_EV_DONE,   RW_PATH_SHARING_KEYS, NULL, NULL },
	{ S | R, RW_PATH_SHARING_KEYS, RW_EV_DONE,   RW_PATH_ACTIVE,       NULL, NULL },
	{ S,     RW_PATH_SHARING_KEYS, RW_EV_KEYS,   RW_PATH_ACTIVE,       NULL, rw_keys_take_early },

	/* Failing to open. */
	{ S, RW_PATH_CREATING,     RW_EV_NO_RESOURCES, RW_PATH_CLOSED, rw_open_fail_if_first, NULL },
	{ S, RW_PATH_CREATING,     RW_EV_FAILED,       RW_PATH_CLOSED, NULL, NULL },
	{ S, RW_PATH_CREATING,     RW_EV_DROP,         RW_PATH_CLOSED, NULL, NULL },
	{ S, RW_PATHS_OPENING,     RW_EV_FAILED,       RW_PATH_CLOSED, rw_open_send_drop, NULL },
	{ S, RW_PATHS_UNCHOSEN,    RW_EV_DROP,         RW_PATH_CLOSED, rw_open_send_drop, NULL },
	{ S, RW_PATH_KEYING,       RW_EV_DENIED,       RW_PATH_CLOSED, rw_open_send_drop, NULL },
	{ S, RW_PATH_ANNOUNCED | RW_PATH_SHARING_KEYS,
				   RW_EV_REFUSED,      RW_PATH_CLOSED, NULL, rw_open_take_refusal },
	{ S, RW_PATH_ANNOUNCED,    RW_EV_REFUSED_HARD, RW_PATH_CLOSED, rw_open_fail_if_first,
								       rw_open_take_refusal },
	{ S, RW_PATH_SHARING_KEYS, RW_EV_REFUSED_HARD, RW_PATH_CLOSED, NULL, rw_open_take_denial },
	{ R, RW_PATHS_OPENING,     RW_EV_FAILED,       RW_PATH_CLOSED, rw_open_refuse, NULL },
	{ R, RW_PATHS_OPENING,     RW_EV_NO_RESOURCES, RW_PATH_CLOSED, rw_open_refuse_hard, NULL },
	{ R, RW_PATH_KEYING,       RW_EV_DENIED,       RW_PATH_CLOSED, rw_open_refuse_hard, NULL },
	{ R, RW_PATHS_OPENING,     RW_EV_DROP,         RW_PATH_CLOSED, rw_open_doubt_port, NULL },

	/* Carrying. */
	{ S | R, RW_PATHS_CARRYING, RW_EV_SUSPECT,  RW_PATH_SUSPECT,  NULL, NULL },
	{ S | R, RW_PATH_SUSPECT,   RW_EV_PROGRESS, RW_PATH_ACTIVE,   NULL, NULL },
	{ S,     RW_PATH_ACTIVE,    RW_EV_RETIRE,   RW_PATH_RETIRING, NULL, NULL },
	{ S,     RW_PATH_RETIRING,  RW_EV_KEEP,     RW_PATH_ACTIVE,   NULL, NULL },
	{ R,     RW_PATHS_CARRYING, RW_EV_ERROR,    RW_PATH_FAILED,   rw_fence_report_error, NULL },

	/* Fence, then count, then resend. */
	{ S,     RW_PATHS_CARRYING, RW_EV_ERROR,  RW_PATH_STOPPING,  NULL, NULL },
	{ S,     RW_PATHS_CARRYING, RW_EV_FENCE,  RW_PATH_STOPPING,  NULL, NULL },
	{ R,     RW_PATHS_LIVE,     RW_EV_FENCE,  RW_PATH_CATCHING_UP, rw_open_doubt_port,
								       rw_fence_take_count },
	{ R,     RW_PATH_CATCHING_UP, RW_EV_DONE, RW_PATH_STOPPING,  NULL, NULL },
	{ S | R, RW_PATH_STOPPING,  RW_EV_FAILED, RW_PATH_STOPPING,  rw_fence_try_again, NULL },
	{ S,     RW_PATH_STOPPING,  RW_EV_DONE,   RW_PATH_COUNTING,  NULL, NULL },
	{ R,     RW_PATH_STOPPING,  RW_EV_DONE,   RW_PATH_DRAINING,  NULL, NULL },
	{ R,     RW_PATH_DRAINING,  RW_EV_DONE,   RW_PATH_CLOSED,    rw_fence_send_count, NULL },
	{ R,     RW_PATH_DRAINING,  RW_EV_FAILED, RW_PATH_RESETTING, NULL, NULL },
	{ R,     RW_PATH_RESETTING, RW_EV_FAILED, RW_PATH_RESETTING, rw_fence_try_again, NULL },
	{ R,     RW_PATH_RESETTING, RW_EV_DONE,   RW_PATH_CLOSED,    rw_fence_send_count, NULL },
	{ S,     RW_PATH_COUNTING,  RW_EV_COUNT,  RW_PATH_RESENDING, NULL, rw_fence_take_count },
	{ S,     RW_PATH_RESENDING, RW_EV_DONE,   RW_PATH_CLOSED,    NULL, NULL },

	{ S | R, ANY_STATE, RW_EV_CLOSE, RW_PATH_CLOSED, NULL, NULL },
	/* clang-format on */
};

/* What a state does: enter; then, unless that gave an event, its job or its polling. */
static const struct activity {
	unsigned roles;
	enum rw_path_state state;
	enum rw_path_event (*enter)(struct rw_path *path);
	enum rw_path_event (*job)(struct rw_path *path);
	enum rw_path_event (*poll)(struct rw_path *path);
} activities[] = {
	{ S, RW_PATH_CREATING, .job = rw_open_create_qp },
	{ R, RW_PATH_CREATING, .enter = rw_open_check_port, .job = rw_open_create_qp },
	{ S, RW_PATH_ANNOUNCED, .enter = rw_open_announce },
	{ S | R, RW_PATH_CONNECTING, .job = rw_open_connect_qp },
	{ R, RW_PATH_READY, .enter = rw_open_answer },
	{ S, RW_PATH_PROBING, .enter = rw_open_probe, .poll = rw_open_await_probe },
	{ S | R, RW_PATH_KEYING, .enter = rw_open_reserve_keys },
	{ S, RW_PATH_SHARING_KEYS, .enter = rw_open_send_use },
	{ R, RW_PATH_SHARING_KEYS, .enter = rw_open_send_keys },
	{ R, RW_PATH_CATCHING_UP, .enter = rw_fence_begin_wait, .poll = rw_fence_catch_up },
	{ S | R, RW_PATH_STOPPING, .enter = rw_fence_prepare, .job = rw_fence_stop_qp },
	{ R, RW_PATH_DRAINING, .enter = rw_fence_begin_wait, .poll = rw_fence_drain },
	{ R, RW_PATH_RESETTING, .job = rw_fence_stop_qp },
	{ S, RW_PATH_COUNTING, .enter = rw_fence_send_fence },
	{ S, RW_PATH_RESENDING, .enter = rw_fence_begin_wait, .poll = rw_fence_resend },
};

static const struct transition *find_transition(const struct rw_path *path,
						enum rw_path_event event)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(transitions); i++) {
		const struct transition *row = &transitions[i];

		if (row->event == event && row->roles & path->conn->ops->role &&
		    rw_path_in(path, row->from))
			return row;
	}
	return NULL;
}

static const struct activity *find_activity(const struct rw_path *path)
{
	static const struct activity none;

	for (size_t i = 0; i < RW_ARRAY_SIZE(activities); i++)
		if (activities[i].roles & path->conn->ops->role &&
		    rw_path_in(path, activities[i].state))
			return &activities[i];
	return &none;
}

/* The paths of a connection that has ended stand still until they are closed. */
static bool is_running(const struct rw_path *path)
{
	return rw_conn_in(path->conn, RW_CONNS_RUNNING) && !rw_path_in(path, RW_PATH_CLOSED);
}

/* The state may change while a job waits or runs, but only to CLOSED. */
static void run_job(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);
	const struct activity *activity = find_activity(path);

	path->outcome = activity->job ? activity->job(path) : RW_EV_NONE;
}

static RW_LOOP_LOCKED void job_done(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	if (is_running(path))
		rw_path_raise(path, path->outcome);
	rw_path_release(path);
}

static RW_LOOP_LOCKED enum rw_path_event poll_state(struct rw_path *path)
{
	enum rw_path_event event = find_activity(path)->poll(path);
	uint64_t now = rw_now(), pause = RW_MAX((now - path->entered_at) / 4, SHORTEST_POLL);

	if (event == RW_EV_NONE && is_running(path))
		rw_timer_set(&path->timer, now + RW_MIN(pause, LONGEST_POLL));
	return event;
}

static RW_LOOP_LOCKED void time_to_poll(struct rw_timer *timer)
{
	struct rw_path *path = rw_container_of(timer, struct rw_path, timer);

	if (is_running(path))
		rw_path_raise(path, poll_state(path));
}

/* An address that cannot be resolved holds up only its own rail, and a NIC only its own work. */
static RW_LOOP_LOCKED void submit_job(struct rw_path *path)
{
	const struct rw_path_spec *spec = &path->spec;
	bool blocks = rw_path_in(path, RW_PATH_CONNECTING) && spec->connecting != RW_WORK_PROMPT;

	path->work.kind = rw_path_in(path, RW_PATH_CREATING) ? RW_WORK_NEW : RW_WORK_PROMPT;
	path->work.lane = rw_nic_lane(spec->port);
	if (blocks) {
		path->work.kind = spec->connecting;
		path->work.lane = rw_rail_index(spec->port->index, spec->remote_port);
	}
	rw_path_hold(path);
	rw_work_submit(&path->work);
}

static RW_LOOP_LOCKED enum rw_path_event begin_state(struct rw_path *path)
{
	const struct activity *activity = find_activity(path);
	enum rw_path_event event = activity->enter ? activity->enter(path) : RW_EV_NONE;

	if (event != RW_EV_NONE)
		return event;
	if (activity->job)
		submit_job(path);
	return activity->poll ? poll_state(path) : RW_EV_NONE;
}

static RW_LOOP_LOCKED void set_state(struct rw_path *path, enum rw_path_state state)
{
	struct rw_conn *conn = path->conn;

	rw_timer_cancel(&path->timer);
	path->entered_at = rw_now();

	rw_pool_lock(conn->pool);
	path->state = state;
	conn->paths[path->slot] = state == RW_PATH_CLOSED ? NULL : path;
	rw_schedule_refresh(conn);
	conn->ops->resume(conn);
	rw_pool_unlock(conn->pool);
}

/* Returns the event that follows at once, if any. */
static RW_LOOP_LOCKED enum rw_path_event step(struct rw_path *path, enum rw_path_event event,
					      const struct rw_message *message)
{
	const struct transition *row = find_transition(path, event);
	enum rw_path_state from = path->state;

	rw_assert(from != RW_PATH_CLOSED && (row || message));
	if (!row || (!is_running(path) && event != RW_EV_CLOSE))
		return RW_EV_NONE;

	if (row->read)
		row->read(path, message);
	if (row->action)
		row->action(path);
	if (!is_running(path) && row->next != RW_PATH_CLOSED)
		return RW_EV_NONE;

	set_state(path, row->next);
	rw_observer->path_changed(path, from, event);
	if (row->next != RW_PATH_CLOSED)
		return begin_state(path);
	rw_path_release(path);
	return RW_EV_NONE;
}

void rw_path_hear(struct rw_path *path, enum rw_path_event event, const struct rw_message *message)
{
	for (; event != RW_EV_NONE; message = NULL)
		event = step(path, event, message);
}

void rw_path_raise(struct rw_path *path, enum rw_path_event event)
{
	rw_path_hear(path, event, NULL);
}

static RW_LOOP_LOCKED struct rw_path *create(struct rw_conn *conn, const struct rw_path_spec *spec,
					     unsigned slot, uint32_t id)
{
	size_t chunks = rw_conn_sends(conn) ? RW_SEND_DEPTH : 0;
	size_t notes_at = sizeof(struct rw_path) + chunks * sizeof(struct rw_chunk);
	size_t size = RW_ROUND_UP(notes_at + rw_observer->path_notes_bytes, RW_CACHE_LINE);
	struct rw_path *path = aligned_alloc(RW_CACHE_LINE, size);

	if (!path)
		return NULL;
	memset(path, 0, size);
	path->conn = conn;
	path->id = id;
	path->slot = (uint8_t)slot;
	path->spec = *spec;
	path->chunks = path->chunk_storage;
	path->notes = (struct rw_path_notes *)((char *)path + notes_at);
	path->refs = 1;
	path->timer.expired = time_to_poll;
	path->work = (struct rw_work){ .run = run_job, .done = job_done };
	rw_keys_add_path(path);
	rw_conn_hold(conn);
	set_state(path, RW_PATH_CREATING);
	return path;
}

struct rw_path *rw_path_open(struct rw_conn *conn, const struct rw_path_spec *spec)
{
	struct rw_path *path = NULL;
	unsigned slot = 0;

	while (slot < RW_MAX_PATHS && conn->paths[slot])
		slot++;
	/* An offer that has no credit to give names path 0. */
	if (!(uint16_t)++conn->last_path_id)
		conn->last_path_id++;
	if (slot < RW_MAX_PATHS)
		path = create(conn, spec, slot, conn->last_path_id);
	if (path) {
		rw_open_aim(path);
		begin_state(path);
	}
	return path;
}

void rw_path_admit(struct rw_conn *conn, const struct rw_message *open)
{
	struct rw_message refusal = { .type = RW_MSG_REFUSED,
				      .path = open->path,
				      .slot = open->slot,
				      .trouble = { true, RW_CAUSE(NO_MEMORY), { RW_NO_MEMORY } } };
	struct rw_path *path;

	if (conn->paths[open->slot] || open->open.port >= rw_port_count())
		return;
	path = create(conn, &(struct rw_path_spec){ .port = rw_port_at(open->open.port) },
		      open->slot, open->path);
	if (!path) {
		rw_conn_tell(conn, NULL, &refusal);
		return;
	}
	rw_open_take_request(path, open);
	rw_path_raise(path, begin_state(path));
}

void rw_paths_review(struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATH_KEYING) && is_running(path))
			rw_path_raise(path, rw_open_await_keys(path));
	rw_loans_review(conn);
}

/* A sender writes as soon as it has sent USE, so a READY path at the receiver may be in use. */
void rw_paths_close_opening(struct rw_conn *conn)
{
	unsigned states =
		rw_conn_sends(conn) ? RW_PATHS_OPENING : RW_PATHS_OPENING & ~RW_PATH_READY;

	rw_for_each_path(path, conn)
		if (rw_path_in(path, states))
			rw_path_raise(path, RW_EV_CLOSE);
}

static void destroy_queue(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	rw_queue_destroy(path->conn->pool, &path->queue);
}

static RW_LOOP_LOCKED void free_path(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	rw_block_free(&path->ends.extents);
	rw_conn_release(path->conn);
	free(path);
}

void rw_path_hold(struct rw_path *path)
{
	path->refs++;
}

void rw_path_release(struct rw_path *path)
{
	if (--path->refs)
		return;

	rw_keys_remove_path(path);
	path->work = (struct rw_work){ .run = destroy_queue,
				       .done = free_path,
				       .kind = RW_WORK_CLEANUP,
				       .lane = rw_nic_lane(path->spec.port) };
	if (path->queue.cq)
		rw_work_submit(&path->work);
	else
		free_path(&path->work);
}
