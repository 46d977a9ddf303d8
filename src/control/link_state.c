#include "control/link_state.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"

static struct {
	const struct rw_link_handler *handler;
	void *by_id; /* a tsearch() tree of those not lost */
	struct rw_list all;
	uint64_t serial;
} links RW_LOOP_GUARDED = { .all = RW_LIST_INIT(links.all) };

_Static_assert(offsetof(struct rw_link, peer.id) == 0, "a link is its own key");

void rw_links_set_handler(const struct rw_link_handler *handler)
{
	links.handler = handler;
}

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

struct rw_link *rw_link_oldest(void)
{
	if (rw_list_empty(&links.all))
		return NULL;
	return rw_container_of(links.all.next, struct rw_link, node);
}

uint64_t rw_link_next_serial(void)
{
	return ++links.serial;
}

bool rw_link_is_self(const struct rw_link *link)
{
	return link->peer.id == rw_self.identity.id;
}

void rw_dial_end_attempt(struct rw_dial *dial)
{
	rw_stream_close(&dial->stream);
	rw_timer_cancel(&dial->timer);
	dial->greeted = dial->crossed = false;
}

void rw_dial_stop(struct rw_link *link)
{
	rw_dial_end_attempt(&link->dial);
	link->dial.attempts = 0;
	link->dial.denials = 0;
}

static RW_LOOP_LOCKED void shut(struct rw_link *link)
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

void rw_links_shut(void)
{
	rw_list_for_each(node, &links.all)
		shut(rw_container_of(node, struct rw_link, node));
}

void rw_link_destroy(struct rw_link *link)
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
	if (!link->refused_since)
		link->refused_since = rw_now();
	rw_timer_set(&link->chore, rw_now());
}

const struct rw_why *rw_link_loss(const struct rw_link *link)
{
	static const struct rw_why no_memory = { "the control link is lost: out of memory." };

	return link->loss ? link->loss : &no_memory;
}

void rw_link_lose_to_nonsense(struct rw_link *link)
{
	rw_link_lose(link,
		     "%s sent a control message that makes no sense. Run the same release of "
		     "Railweave on every host.",
		     link->name);
}

void rw_link_deliver(struct rw_link *link, const uint8_t *data, size_t size)
{
	rw_assert(!link->lost);
	link->received++;
	links.handler->message(link, data, size);
}

/* Not what the handler sends meanwhile, or a conversation with ourselves could keep the thread. */
static RW_LOOP_LOCKED void deliver_to_self(struct rw_link *link)
{
	uint8_t message[RW_LINK_MAX_MESSAGE];

	for (uint64_t last = link->sent; link->received < last && !link->lost;) {
		size_t size = rw_outbox_take(&link->outbox, message);

		rw_link_deliver(link, message, size);
	}
}

static RW_LOOP_LOCKED void do_chore(struct rw_timer *timer)
{
	struct rw_link *link = rw_container_of(timer, struct rw_link, chore);

	if (!link->lost) {
		deliver_to_self(link);
	} else if (!link->holds) {
		rw_link_destroy(link);
	} else if (!link->loss_reported) {
		link->loss_reported = true;
		links.handler->lost(link, rw_link_loss(link));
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
		.chore.expired = do_chore,
	};
	if (!tsearch(link, &links.by_id, compare_ids)) {
		free(link);
		return NULL;
	}
	link->silent_since = rw_link_is_self(link) ? 0 : rw_now();
	snprintf(link->name, sizeof(link->name), "%s (%s, pid %u)", peer->host,
		 rw_endpoint_ip(&peer->endpoint).text, peer->pid);
	rw_list_append(&links.all, &link->node);
	return link;
}
