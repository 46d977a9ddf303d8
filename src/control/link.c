#include "control/link.h"

#include "config.h"

#include <errno.h>

#include "base/assert.h"
#include "base/clock.h"
#include "control/delivery.h"
#include "control/dial.h"

/* How long a ping has to reach the peer's kernel, once the route is in doubt. */
#define DOUBT_TIME (20 * RW_MSEC)
#define HURRIED_CONNECT_TIME (50 * RW_MSEC)

/* A relay that has carried nothing for this long no longer counts. */
#define RELAY_TIME (2 * RW_SEC)

void rw_link_send(struct rw_link *link, const void *data, size_t size)
{
	if (link->lost)
		return;
	link->sent++;
	rw_link_send_frame(link, RW_FRAME_MESSAGE, data, size);
	if (link->lost || link->stream)
		return;
	if (rw_link_is_self(link))
		rw_timer_set(&link->chore, rw_now());
	else if (!link->dial.timer.when)
		rw_dial_soon(link);
}

bool rw_link_has_room(struct rw_link *link, size_t size)
{
	return link->stream && !link->silent_since && rw_outbox_spare_room(&link->outbox, size);
}

static RW_LOOP_LOCKED void doubt(struct rw_link *link, uint64_t connect_time)
{
	if (link->lost || rw_link_is_self(link))
		return;
	if (link->silent_since) {
		rw_dial_hurry(link, connect_time);
	} else if (!link->pinged) {
		link->pinged = true;
		rw_link_send_frame(link, RW_FRAME_PING, NULL, 0);
		if (!link->lost)
			rw_link_check_within(link, DOUBT_TIME);
	}
}

void rw_link_doubt(struct rw_link *link)
{
	doubt(link, HURRIED_CONNECT_TIME);
}

void rw_link_route_changed(struct rw_link *link)
{
	doubt(link, 0);
}

static RW_LOOP_LOCKED int start_link(const struct rw_identity *peer, struct rw_link **out,
				     struct rw_why *why)
{
	struct rw_link *link = rw_link_create(peer);
	int err;

	if (!link)
		return rw_explain(why, -ENOMEM, "cannot open a control link: out of memory.");
	err = rw_link_is_self(link) ? 0 : rw_dial_first(link, why);
	if (err) {
		rw_link_destroy(link);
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
				  "this one, " PACKAGE_VERSION
				  ". It is pid %u on %s. Install the same release on every host.",
				  peer.pid, peer.host);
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
	if (link->holds++ || link->lost || link->stream || rw_link_is_self(link))
		return;
	/* Nobody was waiting through the silence so far. */
	link->silent_since = rw_now();
	if (link->refused_since)
		link->refused_since = link->silent_since;
	rw_dial_soon(link);
}

void rw_link_release(struct rw_link *link)
{
	rw_assert(link->holds);
	if (!--link->holds && link->lost)
		rw_timer_set(&link->chore, rw_now());
}

uint64_t rw_link_silent_since(const struct rw_link *link)
{
	if (!link->silent_since || rw_dial_reached_host(&link->dial) ||
	    (link->relayed_at && rw_now() < link->relayed_at + RELAY_TIME))
		return 0;
	return RW_MAX(link->silent_since, link->relayed_at);
}

uint64_t rw_link_refused_since(const struct rw_link *link, struct rw_why *why)
{
	if (!link->refused_since || !rw_link_silent_since(link))
		return 0;
	if (why && link->lost)
		*why = *rw_link_loss(link);
	else if (why)
		rw_dial_describe_refusal(link, why);
	return RW_MAX(link->refused_since, link->relayed_at);
}

bool rw_link_needs_relay(const struct rw_link *link)
{
	return link->silent_since && !link->lost;
}

void rw_link_relayed(struct rw_link *link)
{
	link->relayed_at = rw_now();
}

bool rw_link_peer_paused(struct rw_link *link, uint64_t limit)
{
	if (link->lost || rw_link_is_self(link) || rw_now() < link->asked_at + limit)
		return false;
	if (link->unanswered)
		return !rw_link_silent_since(link);

	link->asked_at = rw_now();
	link->unanswered = true;
	if (link->stream) /* else the hello of the next connection asks */
		rw_link_send_frame(link, RW_FRAME_PING, NULL, 0);
	return false;
}

const char *rw_link_interface(void)
{
	return rw_self.interface;
}

const char *rw_link_name(const struct rw_link *link)
{
	return link->name;
}

const char *rw_link_host(const struct rw_link *link)
{
	return link->host[0] ? link->host : link->peer.host;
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

static RW_LOOP_LOCKED void close_in_child(void)
{
	rw_listener_stop();
	rw_links_shut();
}

int rw_links_start(const struct rw_link_handler *handler, struct rw_why *why)
{
	rw_loop_lock();
	rw_links_set_handler(handler);
	rw_loop_on_fork(close_in_child);
	rw_loop_unlock();
	return rw_listener_start(rw_dial_admit, handler->on_rdma_port, why);
}

void rw_links_stop(void)
{
	struct rw_link *link;

	rw_loop_lock();
	rw_listener_stop();
	while ((link = rw_link_oldest())) {
		rw_link_flush(link);
		if (link->stream)
			rw_stream_discard_input(link->stream);
		rw_link_destroy(link);
	}
	rw_loop_unlock();
}
