/*
 * Makes a link's connection, from either end, replaces it when it fails, and notes when the peer
 * seems to be gone.
 *
 * A link has one attempt under way at a time, and tries the peer's endpoints in turn. When both
 * ends dial at once, the connection of the one with the lower id is kept.
 */
#include "control/dial.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "control/delivery.h"
#include "control/descriptors.h"

#define MIN_INTERVAL (20 * RW_MSEC)
#define MAX_PAUSE RW_SEC
#define UNWANTED_PAUSE (10 * RW_SEC) /* the peer seems gone, and nobody waits for it */
#define CONNECT_TIME (250 * RW_MSEC) /* doubles with each round, three times */
#define LONG_WAIT (5 * RW_SEC)
#define LOG_INTERVAL (60 * RW_SEC)
#define DENIALS_FOR_GONE 3
#define DENIAL_PAUSE (100 * RW_MSEC)

#define NCCL_RETRY_COUNT 34
#define NCCL_RETRY_SLEEP_MS 100

/* Stand for refusals by the peer, and never come from a socket. */
#define PEER_IS_FULL (-EUSERS)
#define PEER_IS_DIALLING (-EALREADY)

static RW_LOOP_LOCKED void timer_expired(struct rw_timer *timer);

static RW_LOOP_LOCKED void wake_at(struct rw_link *link, uint64_t when)
{
	link->dial.due = when;
	link->dial.timer.expired = timer_expired;
	rw_timer_set(&link->dial.timer, when);
}

/* The timer is long overdue only if this process was stopped, which says nothing of the peer. */
static RW_LOOP_LOCKED void discount_own_stop(struct rw_link *link)
{
	if (link->silent_since && rw_now() > link->dial.due + LONG_WAIT)
		link->silent_since = rw_now();
}

/* The connection stays until a better one is made, since it may only be slow. */
static RW_LOOP_LOCKED void check_connection(struct rw_timer *timer)
{
	struct rw_link *link = rw_container_of(timer, struct rw_link, check);

	if (rw_link_recheck(link))
		return;
	link->silent_since = rw_stream_last_heard(link->stream);
	rw_dial_soon(link);
}

static RW_LOOP_LOCKED void stream_writable(struct rw_stream *stream)
{
	rw_link_flush(stream->owner);
}

/* Even a link that nobody holds is dialled again, to learn whether it can be forgotten. */
static RW_LOOP_LOCKED void stream_ended(struct rw_stream *stream, int err)
{
	struct rw_link *link = stream->owner;

	if (err == -EPROTO) {
		rw_link_lose_to_nonsense(link);
		return;
	}
	link->silent_since = rw_stream_last_heard(stream);
	rw_timer_cancel(&link->check);
	rw_stream_close(&link->stream);
	rw_dial_soon(link);
}

/* Carries on over that stream, from the peer's count of messages received. */
static RW_LOOP_LOCKED void attach(struct rw_link *link, struct rw_stream *stream, uint64_t received)
{
	static const struct rw_stream_handler handler = {
		.max_frame = RW_MAX_FRAME,
		.frame = rw_link_frame_arrived,
		.writable = stream_writable,
		.ended = stream_ended,
	};

	rw_assert(!link->lost && !link->dial.stream);
	rw_stream_close(&link->stream);
	stream->handler = &handler;
	stream->owner = link;
	link->stream = stream;
	link->silent_since = link->refused_since = 0;
	link->pinged = false;
	link->unanswered = false;
	rw_timer_cancel(&link->check);
	link->check.expired = check_connection;
	rw_link_resume(link, received);
}

static RW_LOOP_LOCKED void greet(struct rw_link *link, struct rw_stream *stream,
				 enum rw_frame_kind kind)
{
	struct rw_hello hello = {
		.to_id = link->peer.id,
		.to_secret = { link->peer.secret[0], link->peer.secret[1] },
		.from = rw_self.identity,
		.serial = rw_link_next_serial(),
		.link_serial = link->serial,
		.peer_serial = link->peer_serial,
		.other_count = rw_self.other_count,
	};
	uint8_t payload[RW_MAX_HELLO];
	struct rw_frame frame = { (uint8_t)kind, link->sent, link->received, payload, 0 };

	memcpy(hello.host, rw_host_name(), sizeof(hello.host));
	memcpy(hello.others, rw_self.others, sizeof(hello.others));
	frame.size = rw_hello_write(&hello, payload);
	rw_stream_greet(stream, &frame);
}

static RW_LOOP_LOCKED void learn_from(struct rw_link *link, const struct rw_stream *stream,
				      const struct rw_hello *hello)
{
	if (link->peer_serial && link->holds && rw_now() >= link->quiet_until) {
		rw_info("the control link to %s is back, through %s", link->name,
			rw_endpoint_ip(&stream->remote).text);
		link->quiet_until = rw_now() + LOG_INTERVAL;
	}
	memcpy(link->host, hello->host, sizeof(link->host));
	link->peer_serial = hello->link_serial;
	link->peer_hello = RW_MAX(link->peer_hello, hello->serial);
	link->endpoint_count = (uint8_t)(1 + hello->other_count);
	memcpy(link->endpoints + 1, hello->others, sizeof(hello->others));

	link->dial.target = 0;
	for (uint8_t i = 0; i < link->endpoint_count; i++) {
		if (!memcmp(link->endpoints[i].ip, stream->remote.ip, sizeof(stream->remote.ip))) {
			link->dial.proven |= (uint16_t)(1U << i);
			link->dial.target = i;
		}
	}
}

/* NCCL's own wait for a first connection has an end, even with NCCL_IB_TIMEOUT=0. */
uint64_t rw_link_patience(const struct rw_link *link)
{
	uint64_t count = (uint64_t)RW_MIN(RW_MAX(rw_settings.socket_retry_count, 0), 10000);
	uint64_t sleep = (uint64_t)RW_MIN(RW_MAX(rw_settings.socket_retry_sleep_ms, 0), 100000);
	int grace = rw_settings.grace_seconds;

	if (link->peer_serial || (count == NCCL_RETRY_COUNT && sleep == NCCL_RETRY_SLEEP_MS))
		return (uint64_t)(grace == RW_FOR_EVER ? RW_USUAL_GRACE_SECONDS : grace) * RW_SEC;
	return count * (count + 1) / 2 * sleep * RW_MSEC;
}

static RW_LOOP_LOCKED void lose_unreached(struct rw_link *link)
{
	const char *remedy = "Check the route and any firewall, or choose another interface with "
			     "NCCL_SOCKET_IFNAME.";
	int err = link->dial.home_error;
	const char *cause = rw_errno_text(err);
	struct rw_why shortage;

	if (rw_settings.socket_ifname)
		remedy = "Check the route and any firewall, and that NCCL_SOCKET_IFNAME, which is "
			 "set, names an interface that every host can reach.";
	if (err == PEER_IS_FULL) {
		cause = "it has no descriptor or memory left";
		remedy = "Its log says which; for descriptors, raise its `ulimit -n`.";
	} else if (err == -EMFILE || err == -ENFILE) {
		rw_explain_descriptor(&shortage, err, "open a socket", rw_socket_count());
		remedy = shortage.text;
	}
	rw_link_lose(link,
		     "cannot reach %s on TCP port %u from interface %s (%s): %s (errno %d), after "
		     "%u attempts in %.1f s. %s",
		     link->name, link->endpoints[0].port, rw_self.interface,
		     rw_endpoint_ip(&rw_self.identity.endpoint).text, cause, -err,
		     link->dial.attempts, rw_seconds(rw_now() - link->silent_since), remedy);
}

void rw_dial_describe_refusal(const struct rw_link *link, struct rw_why *why)
{
	const struct rw_endpoint *endpoint = &link->endpoints[link->dial.denier];

	rw_why_write(why,
		     "%s has exited or was killed: its host refuses connections from interface %s "
		     "to %s port %u. See that process's log for the first error; if it is running, "
		     "look for a firewall.",
		     link->name, rw_self.interface, rw_endpoint_ip(endpoint).text, endpoint->port);
}

static RW_LOOP_LOCKED void lose_gone(struct rw_link *link)
{
	struct rw_why why;

	rw_dial_describe_refusal(link, &why);
	rw_link_lose(link, "%s", why.text);
}

static RW_LOOP_LOCKED void lose_forgotten(struct rw_link *link)
{
	rw_link_lose(link, "%s has given up its control link to this process. Its log says why.",
		     link->name);
}

/* An address on an RDMA port may be some other host's too, so its word counts only once proven. */
static bool target_is_proven(const struct rw_dial *dial)
{
	return !dial->target || (dial->proven >> dial->target & 1);
}

static RW_LOOP_LOCKED bool hello_was_taken(const struct rw_dial *dial)
{
	return dial->greeted && rw_stream_acknowledged(dial->stream) == dial->stream->written;
}

bool rw_dial_reached_host(const struct rw_dial *dial)
{
	return target_is_proven(dial) && hello_was_taken(dial);
}

/* Whether anything is still to be gained. If not, the link rests until it is used or dialled. */
static RW_LOOP_LOCKED bool worth_dialling(struct rw_link *link)
{
	bool patient = rw_now() - link->silent_since < rw_link_patience(link);

	if (patient || (link->holds && link->peer_serial))
		return true;
	if (link->refused_since)
		lose_gone(link);
	else if (!link->peer_serial)
		lose_unreached(link);
	return false;
}

/* The other endpoints are tried at once. Rounds are spaced ever wider, and never in step. */
static RW_LOOP_LOCKED uint64_t next_pause(const struct rw_link *link)
{
	uint64_t pause = MIN_INTERVAL * RW_DIV_UP(link->dial.attempts, link->endpoint_count);

	if (link->dial.hurried || link->dial.attempts % link->endpoint_count)
		return 0;
	pause = link->refused_since && !link->holds ? UNWANTED_PAUSE : RW_MIN(pause, MAX_PAUSE);
	return pause / 2 + rw_random() % (pause / 2 + 1);
}

static RW_LOOP_LOCKED void attempt_failed(struct rw_link *link, int err)
{
	struct rw_dial *dial = &link->dial;
	bool denied = (err == -ECONNREFUSED || err == -EPROTO) && target_is_proven(dial);

	if (dial->timer.when)
		discount_own_stop(link);
	/* A long wait on a live connection was a stopped process, and not silence. */
	if (dial->greeted && target_is_proven(dial) && link->silent_since &&
	    rw_now() - dial->started > LONG_WAIT)
		link->silent_since = RW_MAX(link->silent_since, rw_stream_last_heard(dial->stream));
	rw_dial_end_attempt(dial);
	if (!dial->target)
		dial->home_error = err;
	if (!link->silent_since) {
		rw_dial_stop(link);
		return;
	}

	/* While the old connection stands, it may have messages left, or the refusal be a
	 * firewall's. */
	dial->denials = denied && !link->stream && !link->refused_since ? dial->denials + 1 : 0;
	if (dial->denials == DENIALS_FOR_GONE) {
		dial->denials = 0;
		dial->denier = dial->target;
		link->refused_since = rw_now();
	}
	if (dial->denials) {
		wake_at(link, rw_now() + DENIAL_PAUSE);
	} else if (worth_dialling(link)) {
		dial->target = (uint8_t)((dial->target + 1) % link->endpoint_count);
		wake_at(link, rw_now() + next_pause(link));
	}
}

static RW_LOOP_LOCKED void refused(struct rw_link *link, uint8_t refusal)
{
	if (refusal == RW_REFUSED_FORGOTTEN)
		lose_forgotten(link);
	else if (refusal == RW_REFUSED_FULL)
		attempt_failed(link, PEER_IS_FULL);
	else if (refusal == RW_REFUSED_CROSSED)
		attempt_failed(link, PEER_IS_DIALLING);
	else
		attempt_failed(link, -ECONNREFUSED); /* another process has the port now */
}

static RW_LOOP_LOCKED void answered(struct rw_stream *stream, const struct rw_frame *frame)
{
	struct rw_link *link = stream->owner;
	struct rw_hello hello;

	if (frame->kind == RW_FRAME_REFUSAL && frame->size == 1) {
		refused(link, frame->payload[0]);
	} else if (frame->kind != RW_FRAME_WELCOME ||
		   rw_hello_read(frame->payload, frame->size, &hello) ||
		   !rw_hello_is_for_us(&hello) || hello.from.id != link->peer.id) {
		attempt_failed(link, -EPROTO);
	} else if (link->peer_serial && link->peer_serial != hello.link_serial) {
		lose_forgotten(link);
	} else {
		learn_from(link, stream, &hello);
		link->dial.stream = NULL;
		rw_dial_stop(link);
		attach(link, stream, frame->received);
	}
}

static RW_LOOP_LOCKED void connected(struct rw_stream *stream)
{
	struct rw_link *link = stream->owner;

	link->dial.greeted = true;
	greet(link, stream, RW_FRAME_HELLO);
}

static RW_LOOP_LOCKED void disconnected(struct rw_stream *stream, int err)
{
	attempt_failed(stream->owner, err);
}

static RW_LOOP_LOCKED int attempt(struct rw_link *link)
{
	static const struct rw_stream_handler handler = {
		.max_frame = RW_MAX_HELLO,
		.frame = answered,
		.writable = connected,
		.ended = disconnected,
	};
	struct rw_dial *dial = &link->dial;
	/* A first connection has nowhere else to try, so it starts with the longest wait. */
	unsigned round = link->peer_serial ? dial->attempts / link->endpoint_count : 3;

	rw_assert(!dial->stream && dial->target < link->endpoint_count);
	dial->attempts++;
	dial->hurried = false;
	dial->started = rw_now();
	wake_at(link, dial->started + (CONNECT_TIME << RW_MIN(round, 3)));
	return rw_stream_dial(&link->endpoints[dial->target], rw_self.scope, &handler, link,
			      &dial->stream);
}

static RW_LOOP_LOCKED void timer_expired(struct rw_timer *timer)
{
	struct rw_link *link = rw_container_of(timer, struct rw_link, dial.timer);
	struct rw_dial *dial = &link->dial;
	int err;

	discount_own_stop(link);

	/* With the hello in its kernel, the peer may take as long as it likes; not a stranger. */
	if (rw_dial_reached_host(dial))
		return;
	if (hello_was_taken(dial) && rw_now() < dial->started + LONG_WAIT) {
		wake_at(link, dial->started + LONG_WAIT);
		return;
	}
	if (!dial->greeted && rw_link_recheck(link))
		return;
	err = dial->stream ? -ETIMEDOUT : attempt(link);
	if (err)
		attempt_failed(link, err);
}

int rw_dial_first(struct rw_link *link, struct rw_why *why)
{
	char what[sizeof(link->name) + 32];
	int err = attempt(link);

	if (!err)
		return 0;
	snprintf(what, sizeof(what), "open a control link to %s", link->name);
	return rw_explain_descriptor(why, err, what, rw_socket_count());
}

void rw_dial_soon(struct rw_link *link)
{
	struct rw_dial *dial = &link->dial;
	uint64_t when = RW_MAX(rw_now(), dial->started + MIN_INTERVAL);

	if (dial->stream || dial->denials || (dial->timer.when && dial->timer.when <= when))
		return;
	/* The connection in doubt is on the last endpoint that worked, so begin with the next. */
	if (link->stream && !dial->attempts)
		dial->target = (uint8_t)((dial->target + 1) % link->endpoint_count);
	wake_at(link, when);
}

void rw_dial_hurry(struct rw_link *link, uint64_t connect_time)
{
	struct rw_dial *dial = &link->dial;

	if (!dial->stream) {
		rw_dial_soon(link);
	} else if (!dial->greeted && link->peer_serial) {
		dial->hurried = true;
		wake_at(link, RW_MAX(rw_now(), dial->started + connect_time));
	}
}

/* A second dial of the peer's shows that ours has not got through, and is let in. */
static RW_LOOP_LOCKED bool keeps_own_dial(struct rw_link *link)
{
	if (!link->dial.greeted || link->dial.crossed || link->peer.id < rw_self.identity.id)
		return false;
	link->dial.crossed = true;
	return true;
}

bool rw_dial_admit(struct rw_stream *stream, const struct rw_hello *hello, uint64_t received,
		   enum rw_refusal *refusal)
{
	struct rw_link *link = rw_link_find(hello->from.id);

	*refusal = RW_REFUSED_CROSSED;
	if (link && (hello->serial <= link->peer_hello || keeps_own_dial(link)))
		return false;
	if (link && link->peer_serial && link->peer_serial != hello->link_serial) {
		lose_forgotten(link);
		link = NULL;
	}

	*refusal = RW_REFUSED_FORGOTTEN;
	if (hello->peer_serial && (!link || link->serial != hello->peer_serial))
		return false;

	*refusal = RW_REFUSED_FULL;
	if (!link)
		link = rw_link_create(&hello->from);
	if (!link)
		return false;

	learn_from(link, stream, hello);
	rw_dial_stop(link);
	greet(link, stream, RW_FRAME_WELCOME);
	attach(link, stream, received);
	return true;
}
