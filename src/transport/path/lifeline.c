#include "transport/path/lifeline.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "transport/path/mailbox.h"
#include "transport/path/observer.h"
#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"
#include "transport/queue/cq.h"

#define RETRY_PAUSE (100 * RW_MSEC)
#define ANSWER_LIFE (2 * RW_SEC)
#define IDLE_POLL (500 * RW_MSEC)
#define SHORTEST_POLL RW_MSEC
#define LONGEST_POLL (50 * RW_MSEC)
#define LONGEST_TIMEOUT 23 /* 34 s for each try */

enum state {
	MAKING,    /* a job */
	ANNOUNCED, /* ours, until LINE_OPENED */
	LAID,
	CONNECTING, /* a job */
	CONNECTED,
};

struct lifeline {
	struct rw_peer *peer; /* NULL once it is dropped */
	struct rw_list node;
	enum state state;
	bool ours;
	uint64_t conn; /* the other end's id for one, whose pool it uses there */
	struct rw_lifeline_spec spec;
	struct rw_port_status status;
	struct rw_qp_address remote;
	struct rw_qp_route route;
	struct rw_mailbox box; /* its seed is the lifeline's id */
	uint32_t rkey;
	struct rw_timer timer;
	struct rw_work work;
	int err; /* of the job */
};

static struct lifeline *of_work(struct rw_work *work)
{
	return rw_container_of(work, struct lifeline, work);
}

static RW_LOOP_LOCKED void submit(struct lifeline *line, enum rw_work_kind kind,
				  void (*run)(struct rw_work *), void (*done)(struct rw_work *))
{
	line->work = (struct rw_work){
		.run = run, .done = done, .kind = kind, .lane = rw_nic_lane(line->spec.port)
	};
	rw_work_submit(&line->work);
}

static void destroy_queue(struct rw_work *work)
{
	rw_queue_destroy(of_work(work)->box.pool, &of_work(work)->box.queue);
}

static RW_LOOP_LOCKED void free_line(struct rw_work *work)
{
	struct lifeline *line = of_work(work);

	rw_block_free(&line->box.block);
	rw_pool_release(line->box.pool);
	free(line);
}

static RW_LOOP_LOCKED void destroy(struct lifeline *line)
{
	submit(line, RW_WORK_CLEANUP, destroy_queue, free_line);
}

static RW_LOOP_LOCKED void send_drop(struct rw_link *link, uint64_t id)
{
	rw_message_send(link, &(struct rw_message){ .type = RW_MSG_LINE_DROP, .line.id = id });
}

/* Its memory stays until the service thread next hears from the workers. */
static RW_LOOP_LOCKED void forget(struct lifeline *line)
{
	line->peer = NULL;
	rw_list_remove(&line->node);
	rw_timer_cancel(&line->timer);
	if (line->state != MAKING && line->state != CONNECTING)
		destroy(line);
}

static RW_LOOP_LOCKED void drop(struct lifeline *line)
{
	send_drop(line->peer->link, line->box.seed);
	forget(line);
}

/* In use. */

static RW_LOOP_LOCKED void visit_later(struct lifeline *line)
{
	rw_timer_set(&line->timer, (rw_now() / IDLE_POLL + 1) * IDLE_POLL); /* all at once */
}

static void connect_qp(struct rw_work *work)
{
	struct lifeline *line = of_work(work);
	struct rw_why why;

	line->err = rw_qp_connect(&line->box.queue.qp, &line->remote, &line->route, &why);
}

static RW_LOOP_LOCKED void connected(struct rw_work *work)
{
	struct lifeline *line = of_work(work);

	line->state = line->err ? LAID : CONNECTED;
	if (!line->peer)
		destroy(line);
	else if (line->err)
		visit_later(line);
	else
		rw_timer_set(&line->timer, rw_now());
}

static bool all_qps_answer(const struct rw_peer *peer)
{
	const uint64_t now = rw_now();

	return now <= peer->answered_at + ANSWER_LIFE && now > peer->unanswered_at + ANSWER_LIFE;
}

/*
 * Until the sender has written it may not have connected its QP, and while it is stopped, mail to
 * that uses up the receiver's retries. So the receiver waits, unless its mail is the only sign of
 * life that some connection can have.
 */
static RW_LOOP_LOCKED bool take_turn(struct lifeline *line)
{
	if (line->ours || line->box.last_check || !all_qps_answer(line->peer))
		return rw_mailbox_write(&line->box, line->peer->link);
	return rw_link_needs_relay(line->peer->link);
}

static RW_LOOP_LOCKED void exchange(struct lifeline *line, bool up)
{
	struct rw_link *link = line->peer->link;
	uint64_t now = rw_now(), pause;

	if (!rw_mailbox_read(&line->box, link))
		drop(line);
	if (!line->peer)
		return;
	if (!up || !take_turn(line)) {
		visit_later(line);
		return;
	}
	pause = RW_MAX((RW_MAX(now, line->box.news_at) - line->box.news_at) / 4, SHORTEST_POLL);
	rw_timer_set(&line->timer, now + RW_MIN(pause, LONGEST_POLL));
}

static RW_LOOP_LOCKED void visit(struct rw_timer *timer)
{
	struct lifeline *line = rw_container_of(timer, struct lifeline, timer);
	bool up = rw_local_status(line->spec.port->index)->up;

	if (line->state == CONNECTED) {
		exchange(line, up);
	} else if (up && rw_link_needs_relay(line->peer->link)) {
		line->state = CONNECTING;
		submit(line, RW_WORK_MAY_BLOCK, connect_qp, connected);
	} else {
		visit_later(line);
	}
}

/* Laying one. */

static void make_qp(struct rw_work *work)
{
	struct lifeline *line = of_work(work);
	struct rw_mailbox *box = &line->box;
	struct rw_qp_spec spec = { .send_depth = RW_MAIL_DEPTH,
				   .status = &line->status,
				   .gid = &line->spec.gid };
	struct rw_keys keys = { 0 };
	struct rw_why why;

	line->err = rw_block_keys(&box->block, line->spec.port, &keys, &why);
	if (!line->err)
		line->err = rw_queue_create(box->pool, line->spec.port, &spec, &box->queue, &why);
	box->queue.qp.address.has_ece = false; /* agreeing on that takes a round trip */
	box->span.lkey = keys.local;
	line->rkey = keys.remote;
}

static RW_LOOP_LOCKED void made(struct rw_work *work)
{
	struct lifeline *line = of_work(work);
	struct rw_message message = {
		.type = line->ours ? RW_MSG_LINE_OPEN : RW_MSG_LINE_OPENED,
		.conn = line->conn,
		.line = { line->box.seed, line->box.queue.qp.address,
			  (uintptr_t)line->box.block.data, line->rkey, line->spec.remote_port,
			  line->spec.remote_gid },
	};

	line->state = line->ours ? ANNOUNCED : LAID;
	if (!line->peer) {
		destroy(line);
	} else if (line->err) {
		drop(line);
	} else {
		rw_message_send(line->peer->link, &message);
		if (!line->ours)
			visit_later(line);
	}
}

/* The other end may connect long after this one, and an outage must not end it. */
static uint8_t timeout_for_grace(void)
{
	uint8_t code = 1;

	while (code < LONGEST_TIMEOUT && 7 * rw_timeout_seconds(code) < rw_seconds(rw_grace()))
		code++;
	return code;
}

static RW_LOOP_LOCKED struct lifeline *create(struct rw_conn *conn,
					      const struct rw_lifeline_spec *spec, uint64_t id)
{
	struct lifeline *line = calloc(1, sizeof(*line));

	if (!line || rw_block_alloc(conn->pool->slab, 2 * RW_MAIL_BYTES, &line->box.block)) {
		free(line);
		return NULL;
	}
	line->peer = conn->peer;
	line->ours = rw_conn_sends(conn);
	line->conn = conn->terms.remote_id;
	line->spec = *spec;
	line->status = *rw_local_status(spec->port->index);
	line->route = (struct rw_qp_route){ conn->terms.service_level, conn->terms.traffic_class,
					    .timeout = timeout_for_grace() };
	line->timer.expired = visit;
	line->box.pool = conn->pool;
	line->box.seed = id;
	line->box.queue.completed = rw_mailbox_completed;
	line->box.span.local = (uintptr_t)line->box.block.data + RW_MAIL_BYTES;
	line->box.span.length = RW_MAIL_BYTES;
	rw_pool_hold(conn->pool);
	rw_list_append(&conn->peer->lifelines, &line->node);
	submit(line, RW_WORK_PROMPT, make_qp, made);
	return line;
}

static bool same_gid(const struct rw_gid *a, const struct rw_gid *b)
{
	return a->index == b->index && !memcmp(a->raw, b->raw, sizeof(a->raw));
}

static RW_LOOP_LOCKED bool is_outdated(const struct lifeline *line,
				       const struct rw_lifeline_spec *spec)
{
	return !same_gid(&line->spec.gid, &spec->gid) ||
	       !same_gid(&line->spec.remote_gid, &spec->remote_gid) ||
	       line->status.lid != rw_local_status(spec->port->index)->lid ||
	       line->remote.lid != line->peer->ports[spec->remote_port].status.lid;
}

/* NULL if there is none, or none that could still work. */
static RW_LOOP_LOCKED struct lifeline *find_ours(struct rw_peer *peer,
						 const struct rw_lifeline_spec *spec)
{
	rw_list_for_each(node, &peer->lifelines) {
		struct lifeline *line = rw_container_of(node, struct lifeline, node);

		if (!line->ours || line->spec.port != spec->port ||
		    line->spec.remote_port != spec->remote_port)
			continue;
		if (line->state < LAID || rw_link_needs_relay(peer->link) ||
		    !is_outdated(line, spec))
			return line;
		drop(line);
		break;
	}
	return NULL;
}

/* The pairs take turns, as a NIC at either end may be hung or full. */
bool rw_lifeline_lay(struct rw_conn *conn, const struct rw_lifeline_spec *specs, unsigned count)
{
	struct rw_peer *peer = conn->peer;
	const struct rw_lifeline_spec *next = NULL;

	for (unsigned i = 0; i < count; i++) {
		const struct rw_lifeline_spec *spec = &specs[(peer->lifelines_begun + i) % count];
		const struct lifeline *line = find_ours(peer, spec);

		if (line && line->state >= LAID)
			return true;
		if (!line && !next && !rw_lane_is_stuck(rw_nic_lane(spec->port)))
			next = spec;
	}
	if (next && rw_now() >= peer->lifeline_begun_at + RETRY_PAUSE) {
		peer->lifeline_begun_at = rw_now();
		peer->lifelines_begun++;
		create(conn, next, rw_random());
	}
	return false;
}

static RW_LOOP_LOCKED void take_address(struct lifeline *line, const struct rw_message *message)
{
	line->remote = message->line.qp;
	line->box.span.remote = message->line.address;
	line->box.span.rkey = message->line.key;
}

static RW_LOOP_LOCKED void on_open(struct rw_link *link, struct rw_peer *peer,
				   const struct rw_message *open)
{
	struct rw_conn *conn = rw_conn_find(peer, open->conn);
	struct lifeline *line = NULL;

	if (conn && !rw_conn_sends(conn) && open->line.port < rw_port_count())
		line = create(conn,
			      &(struct rw_lifeline_spec){ .port = rw_port_at(open->line.port),
							  .gid = open->line.gid },
			      open->line.id);
	if (line)
		take_address(line, open);
	else
		send_drop(link, open->line.id);
}

static RW_LOOP_LOCKED struct lifeline *find(struct rw_peer *peer, uint64_t id)
{
	rw_list_for_each(node, &peer->lifelines) {
		struct lifeline *line = rw_container_of(node, struct lifeline, node);

		if (line->box.seed == id)
			return line;
	}
	return NULL;
}

/* With a peer that is this process, both ends of a lifeline are on one list, ours first. */
void rw_lifeline_hear(struct rw_link *link, struct rw_peer *peer, const struct rw_message *message)
{
	struct lifeline *line = peer ? find(peer, message->line.id) : NULL;

	if (message->type == RW_MSG_LINE_OPEN) {
		on_open(link, peer, message);
	} else if (line && message->type == RW_MSG_LINE_DROP) {
		forget(line);
	} else if (line && line->state == ANNOUNCED) {
		take_address(line, message);
		line->state = LAID;
		peer->lifeline_begun_at = 0;
		visit_later(line);
		rw_observer->lifeline_laid(peer);
	}
}

void rw_lifelines_drop_on(struct rw_peer *peer, const struct rw_port *port)
{
	rw_list_for_each_safe(node, &peer->lifelines) {
		struct lifeline *line = rw_container_of(node, struct lifeline, node);

		if (line->spec.port == port)
			drop(line);
	}
}

/* The last mail has a CLOSE in it. */
void rw_lifelines_drop(struct rw_peer *peer)
{
	rw_list_for_each_safe(node, &peer->lifelines) {
		struct lifeline *line = rw_container_of(node, struct lifeline, node);

		line->box.posted_at = 0;
		if (line->state == CONNECTED)
			rw_mailbox_write(&line->box, peer->link);
		drop(line);
	}
}
