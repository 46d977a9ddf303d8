#include "control/link.h"

#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "control/link_state.h"

/* Acknowledgements ride on messages. One goes alone when the peer is keeping this much for us. */
#define ACK_BYTES 1024

/* How long the peer's kernel may take to acknowledge before another connection is tried. */
#define CHECK_TIME (400 * RW_MSEC)
#define DOUBT_TIME (20 * RW_MSEC)

static struct {
	const struct rw_link_handler *handler;
	void *by_id; /* a tsearch() tree of those not lost */
	struct rw_list all;
	uint64_t serial;
} links = { .all = RW_LIST_INIT(links.all) };

_Static_assert(offsetof(struct rw_link, peer.id) == 0, "a link is its own key");

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

struct rw_link *rw_link_find(uint64_t id)
{
	struct rw_link **found = tfind(&id, &links.by_id, compare_ids);

	return found ? *found : NULL;
}

uint64_t rw_link_next_serial(void)
{
	return ++links.serial;
}

static bool is_self(const struct rw_link *link)
{
	return link->peer.id == rw_self.identity.id;
}

static void shut(struct rw_link *link)
{
	if (link->lost)
		return;
	link->lost = true;
	tdelete(link, &links.by_id, compare_ids);
	rw_dial_stop(link);
	rw_stream_close(&link->stream);
	rw_timer_cancel(&link->check);
	rw_outbox_clear(&link->outbox);
}

static void destroy(struct rw_link *link)
{
	shut(link);
	rw_timer_cancel(&link->chore);
	rw_list_remove(&link->node);
	free(link->loss);
	free(link);
}

void rw_link_lose(struct rw_link *link, const char *format, ...)
{
	va_list arguments;

	if (link->lost)
		return;
	link->loss = malloc(sizeof(*link->loss));
	if (link->loss) {
		va_start(arguments, format);
		vsnprintf(link->loss->text, sizeof(link->loss->text), format, arguments);
		va_end(arguments);
	}
	shut(link);
	if (!link->silent_since)
		link->silent_since = rw_now();
	rw_timer_set(&link->chore, rw_now());
}

/* Not what the handler sends meanwhile, or a conversation with ourselves could keep the thread. */
static void deliver_to_self(struct rw_link *link)
{
	uint8_t message[RW_LINK_MAX_MESSAGE];

	for (uint64_t last = link->sent; link->received < last && !link->lost;) {
		size_t size = rw_outbox_take(&link->outbox, message);

		link->received++;
		links.handler->message(link, message, size);
	}
}

static void do_chore(struct rw_timer *timer)
{
	static const struct rw_why no_memory = { "the control link is lost: out of memory." };
	struct rw_link *link = rw_container_of(timer, struct rw_link, chore);

	if (!link->lost) {
		deliver_to_self(link);
	} else if (!link->holds) {
		destroy(link);
	} else if (!link->loss_reported) {
		link->loss_reported = true;
		links.handler->lost(link, link->loss ? link->loss : &no_memory);
	}
}

static void check_within(struct rw_link *link, uint64_t time)
{
	link->checked_bytes = link->stream->written;
	rw_timer_set(&link->check, rw_now() + time);
}

bool rw_link_recheck(struct rw_link *link)
{
	uint64_t acknowledged;

	if (!link->stream)
		return false;
	acknowledged = rw_stream_acknowledged(link->stream);
	if (acknowledged < link->checked_bytes)
		return false;

	link->silent_since = 0;
	link->pinged = false;
	/* Once the hello is out the peer may move to the new connection, so that must go on. */
	if (!link->dial.greeted)
		rw_dial_stop(link);
	if (acknowledged < link->stream->written)
		check_within(link, CHECK_TIME);
	return true;
}

/* The connection stays until a better one is made, since it may only be slow. */
static void check_connection(struct rw_timer *timer)
{
	struct rw_link *link = rw_container_of(timer, struct rw_link, check);

	if (rw_link_recheck(link))
		return;
	link->silent_since = rw_stream_last_heard(link->stream);
	rw_dial_soon(link);
}

static void flush(struct rw_link *link)
{
	struct rw_outbox *outbox = &link->outbox;

	if (!link->stream || outbox->written == outbox->end)
		return;
	outbox->written += rw_stream_write(link->stream, outbox->bytes + outbox->written,
					   outbox->end - outbox->written);
	rw_outbox_trim(outbox, link->acknowledged);
	if (!link->check.when && !link->silent_since)
		check_within(link, CHECK_TIME);
}

static void send_frame(struct rw_link *link, enum rw_frame_kind kind, const void *data, size_t size)
{
	struct rw_frame frame = { (uint8_t)kind, link->sent, link->received, data, size };
	int err = size > RW_LINK_MAX_MESSAGE ? -EMSGSIZE : rw_outbox_append(&link->outbox, &frame);

	if (err) {
		rw_link_lose(link,
			     "cannot queue a control message for %s: %s, with %zu bytes waiting "
			     "(the limit is %zu). Check that it is running, and that this host has "
			     "memory free.",
			     link->name, rw_errno_text(err), link->outbox.end - link->outbox.start,
			     RW_OUTBOX_LIMIT);
		return;
	}
	link->unacknowledged_bytes = 0;
	flush(link);
}

void rw_link_send(struct rw_link *link, const void *data, size_t size)
{
	if (link->lost)
		return;
	link->sent++;
	send_frame(link, RW_FRAME_MESSAGE, data, size);
	if (link->lost || link->stream)
		return;
	if (is_self(link))
		rw_timer_set(&link->chore, rw_now());
	else if (!link->dial.timer.when)
		rw_dial_soon(link);
}

static void lose_to_nonsense(struct rw_link *link)
{
	rw_link_lose(link,
		     "%s sent a control message that makes no sense. Run the same release of "
		     "Railweave on every host.",
		     link->name);
}

static bool note_acknowledged(struct rw_link *link, uint64_t count)
{
	if (count > link->sent) {
		lose_to_nonsense(link);
		return false;
	}
	link->acknowledged = RW_MAX(link->acknowledged, count);
	return true;
}

static void frame_arrived(struct rw_stream *stream, const struct rw_frame *frame)
{
	struct rw_link *link = stream->owner;
	bool is_message = frame->kind == RW_FRAME_MESSAGE;

	if (frame->kind < RW_FRAME_MESSAGE || frame->sent > link->received + is_message) {
		lose_to_nonsense(link);
		return;
	}
	if (!note_acknowledged(link, frame->received))
		return;
	rw_outbox_trim(&link->outbox, link->acknowledged);
	link->unanswered = false;
	if (link->silent_since)
		rw_link_recheck(link);

	if (frame->sent > link->received) {
		link->received++;
		link->unacknowledged_bytes += RW_FRAME_HEADER + frame->size;
		links.handler->message(link, frame->payload, frame->size);
	}
	if (!link->lost &&
	    (frame->kind == RW_FRAME_PING || link->unacknowledged_bytes >= ACK_BYTES))
		send_frame(link, RW_FRAME_ACK, NULL, 0);
}

static void stream_writable(struct rw_stream *stream)
{
	flush(stream->owner);
}

/* Even a link that nobody holds is dialled again, to learn whether it can be forgotten. */
static void stream_ended(struct rw_stream *stream, int err)
{
	struct rw_link *link = stream->owner;

	if (err == -EPROTO) {
		lose_to_nonsense(link);
		return;
	}
	link->silent_since = rw_stream_last_heard(stream);
	rw_timer_cancel(&link->check);
	rw_stream_close(&link->stream);
	rw_dial_soon(link);
}

void rw_link_attach(struct rw_link *link, struct rw_stream *stream, uint64_t received)
{
	static const struct rw_stream_handler handler = {
		.max_frame = RW_MAX_FRAME,
		.frame = frame_arrived,
		.writable = stream_writable,
		.ended = stream_ended,
	};

	rw_stream_close(&link->stream);
	stream->handler = &handler;
	stream->owner = link;
	link->stream = stream;
	link->silent_since = 0;
	link->pinged = false;
	link->unanswered = false;
	rw_timer_cancel(&link->check);
	if (!note_acknowledged(link, received))
		return;
	rw_outbox_rewind(&link->outbox, link->acknowledged);
	flush(link);
}

void rw_link_doubt(struct rw_link *link)
{
	if (link->lost || is_self(link))
		return;
	if (link->silent_since) {
		rw_dial_hurry(link);
	} else if (!link->pinged) {
		link->pinged = true;
		send_frame(link, RW_FRAME_PING, NULL, 0);
		if (!link->lost)
			check_within(link, DOUBT_TIME);
	}
}

struct rw_link *rw_link_create(const struct rw_identity *peer)
{
	struct rw_link *link = malloc(sizeof(*link));

	if (!link)
		return NULL;
	*link = (struct rw_link){
		.peer = *peer,
		.endpoint_count = 1,
		.endpoints = { peer->endpoint },
		.serial = rw_link_next_serial(),
		.check.expired = check_connection,
		.chore.expired = do_chore,
	};
	if (!tsearch(link, &links.by_id, compare_ids)) {
		free(link);
		return NULL;
	}
	link->silent_since = is_self(link) ? 0 : rw_now();
	snprintf(link->name, sizeof(link->name), "%s (%s, pid %u)", peer->host,
		 rw_endpoint_ip(&peer->endpoint).text, peer->pid);
	rw_list_append(&links.all, &link->node);
	return link;
}

static int start_link(const struct rw_identity *peer, struct rw_link **out, struct rw_why *why)
{
	struct rw_link *link = rw_link_create(peer);
	int err;

	if (!link)
		return rw_explain(why, -ENOMEM, "cannot open a control link: out of memory.");
	err = is_self(link) ? 0 : rw_dial_first(link, why);
	if (err) {
		destroy(link);
		return err;
	}
	*out = link;
	return 0;
}

int rw_link_open(const struct rw_link_address *address, struct rw_link **out, struct rw_why *why)
{
	struct rw_identity peer;
	struct rw_link *link;
	int err = rw_identity_read(address, &peer);

	if (err == -EPROTONOSUPPORT)
		return rw_explain(why, -EINVAL,
				  "the peer runs a release of Railweave with another protocol than "
				  "version %d. Install the same release on every host.",
				  RW_PROTOCOL_VERSION);
	if (err)
		return rw_explain(why, -EINVAL,
				  "the peer's handle was not made by Railweave. Set "
				  "NCCL_NET_PLUGIN=railweave on every host, and check that the "
				  "plugin loads there.");
	link = rw_link_find(peer.id);
	if (!link) {
		err = start_link(&peer, &link, why);
		if (err)
			return err;
	}
	rw_link_hold(link);
	*out = link;
	return 0;
}

void rw_link_hold(struct rw_link *link)
{
	if (link->holds++ || link->lost || link->stream || is_self(link))
		return;
	/* Nobody was waiting through the silence so far. */
	link->silent_since = rw_now();
	rw_dial_soon(link);
}

void rw_link_release(struct rw_link *link)
{
	if (!--link->holds && link->lost)
		rw_timer_set(&link->chore, rw_now());
}

uint64_t rw_link_silent_since(const struct rw_link *link)
{
	return rw_dial_reached_host(&link->dial) ? 0 : link->silent_since;
}

bool rw_link_peer_paused(struct rw_link *link, uint64_t limit)
{
	if (link->lost || is_self(link) || rw_now() < link->asked_at + limit)
		return false;
	if (link->unanswered)
		return !rw_link_silent_since(link);

	link->asked_at = rw_now();
	link->unanswered = true;
	if (link->stream) /* else the hello of the next connection asks */
		send_frame(link, RW_FRAME_PING, NULL, 0);
	return false;
}

const char *rw_link_name(const struct rw_link *link)
{
	return link->name;
}

void rw_link_set_user(struct rw_link *link, void *user)
{
	link->user = user;
}

void *rw_link_user(const struct rw_link *link)
{
	return link->user;
}

void rw_link_own_address(struct rw_link_address *address)
{
	rw_identity_write(&rw_self.identity, address);
}

/* The links stay, as the child may still close the connections that hold them. */
static void close_in_child(void)
{
	rw_listener_stop();
	rw_list_for_each(node, &links.all)
		shut(rw_container_of(node, struct rw_link, node));
}

int rw_links_start(const struct rw_link_handler *handler, struct rw_why *why)
{
	rw_loop_lock();
	links.handler = handler;
	rw_loop_on_fork(close_in_child);
	rw_loop_unlock();
	return rw_listener_start(rw_dial_admit, handler->on_rdma_port, why);
}

void rw_links_stop(void)
{
	struct rw_list *node;

	rw_loop_lock();
	rw_listener_stop();
	while ((node = rw_list_pop(&links.all))) {
		struct rw_link *link = rw_container_of(node, struct rw_link, node);

		flush(link);
		if (link->stream)
			rw_stream_discard_input(link->stream);
		destroy(link);
	}
	rw_loop_unlock();
}
