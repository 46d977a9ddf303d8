#include "transport/recovery/entries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/nic_watch.h"
#include "control/recorder.h"

/*
 * An entry waits so long for its port's counters, and no longer. By then recovery's own messages
 * have gone, so the news is not in their way.
 */
#define HOLD_TIME (100 * RW_MSEC)

struct held {
	struct rw_list node;
	uint64_t due;
	const struct rw_port *port;
	struct rw_entry entry;
	struct rw_peer *to_tell; /* held; may be NULL */
	uint8_t its_port;
	struct rw_port_finding finding;
};

static struct rw_list held RW_LOOP_GUARDED = RW_LIST_INIT(held);
static unsigned held_count RW_LOOP_GUARDED;
static struct rw_timer timer RW_LOOP_GUARDED;

bool rw_cable_is_damaged(const struct rw_nic_reading *rise)
{
	uint64_t errors = 0;

	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++)
		if (rw_nic_counters[i].kind == RW_NIC_LINK_ERROR && rw_nic_counters[i].own_cable)
			errors += rise->values[i];
	return errors >= RW_MANY_LINK_ERRORS;
}

/* A link that goes down and is trained again has link errors too, so only loss is blamed on them.
 */
static RW_LOOP_LOCKED void hand_over(const struct rw_port *port, struct rw_entry *entry)
{
	rw_nic_watch_rise(port, &entry->rise);
	if (entry->kind == RW_ENTRY_LOSSY && entry->blame == RW_BLAME_UNKNOWN &&
	    rw_cable_is_damaged(&entry->rise))
		entry->blame = RW_BLAME_LOCAL;
	rw_recorder_add(entry);
}

static RW_LOOP_LOCKED void tell(const struct held *one)
{
	struct rw_message message = { .type = RW_MSG_NEWS,
				      .news = { .port = one->its_port, .finding = one->finding } };

	memcpy(message.news.from_port, one->port->name, sizeof(message.news.from_port));
	message.news.finding.age += rw_now() + HOLD_TIME - one->due;
	if (one->to_tell->link)
		rw_message_offer(one->to_tell->link, &message);
	rw_peer_release(one->to_tell);
}

static RW_LOOP_LOCKED void release_until(uint64_t time)
{
	rw_timer_cancel(&timer);
	rw_list_for_each_safe(node, &held) {
		struct held *one = rw_container_of(node, struct held, node);

		if (one->due > time) {
			rw_timer_set(&timer, one->due);
			return;
		}
		hand_over(one->port, &one->entry);
		if (one->to_tell)
			tell(one);
		rw_list_remove(node);
		held_count--;
		free(one);
	}
}

static RW_LOOP_LOCKED void release_due(struct rw_timer *unused)
{
	(void)unused;
	release_until(rw_now());
}

/* NULL: it could not wait. */
static RW_LOOP_LOCKED struct held *hold(const struct rw_port *port, struct rw_entry *entry)
{
	struct held *one = held_count < RW_RECORDER_QUEUE ? malloc(sizeof(*one)) : NULL;

	rw_nic_watch_refresh(port);
	if (!one) {
		hand_over(port, entry);
		return NULL;
	}
	*one = (struct held){ .due = rw_now() + HOLD_TIME, .port = port, .entry = *entry };
	rw_list_append(&held, &one->node);
	held_count++;
	timer.expired = release_due;
	if (!timer.when)
		rw_timer_set(&timer, one->due);
	return one;
}

static struct rw_entry entry_of(const struct rw_port *port, const struct rw_port_finding *finding)
{
	static const char *const causes[RW_TROUBLES] = {
		[RW_TROUBLE_UNREACHABLE] = "unreachable",
		[RW_TROUBLE_STALL] = "stall",
		[RW_TROUBLE_QP_ERROR] = "qp_error",
		[RW_TROUBLE_PORT_DOWN] = "port_down",
		[RW_TROUBLE_NIC_DEAD] = "nic_dead",
		[RW_TROUBLE_ADDRESS] = "address_changed",
		[RW_TROUBLE_DRAIN] = "drain",
		[RW_TROUBLE_LOSS] = "loss",
		[RW_TROUBLE_SLOW] = "slow",
	};
	struct rw_entry entry = { .kind = finding->kind,
				  .blame = finding->blame,
				  .cause = causes[finding->trouble],
				  .time = rw_wall_time() - finding->age,
				  .duration = finding->duration };

	rw_entry_name_port(entry.port, port->name);
	rw_why_write(&entry.text, "%s", finding->text);
	return entry;
}

static RW_LOOP_LOCKED void name_peer(struct rw_entry *entry, const struct rw_peer *peer,
				     const char *port, bool sending)
{
	snprintf(entry->peer_host, sizeof(entry->peer_host), "%s", rw_link_host(peer->link));
	rw_entry_name_port(entry->peer_port, port);
	entry->sending = sending;
}

void rw_enter_port(const struct rw_port *port, const struct rw_port_finding *finding)
{
	struct rw_entry entry = entry_of(port, finding);

	hold(port, &entry);
}

void rw_enter_pair(const struct rw_port_pair *pair, const struct rw_port_finding *finding)
{
	struct rw_entry entry = entry_of(pair->port, finding);
	struct held *one;

	if (!pair->peer->link)
		return;
	name_peer(&entry, pair->peer, rw_port_pair_remote(pair)->name, true);
	one = hold(pair->port, &entry);
	if (!one)
		return;
	one->to_tell = rw_peer_get(pair->peer->link);
	one->its_port = (uint8_t)pair->remote;
	one->finding = *finding;
}

void rw_enter_news(struct rw_peer *peer, const struct rw_message *message)
{
	const struct rw_port *port = rw_port_at(message->news.port);
	struct rw_entry entry;

	if (!port)
		return;
	entry = entry_of(port, &message->news.finding);
	entry.blame = rw_blame_at_other_end(entry.blame);
	rw_why_write(&entry.text, "as the sender saw it: %s", entry.text.text);
	name_peer(&entry, peer, message->news.from_port, false);
	hold(port, &entry);
}

void rw_enter_error(const struct rw_conn *conn, const struct rw_port *port, const char *peer_port,
		    struct rw_entry *entry)
{
	release_until(UINT64_MAX);
	entry->time = rw_wall_time();
	rw_entry_name_port(entry->port, port->name);
	name_peer(entry, conn->peer, peer_port, rw_conn_sends(conn));
	hand_over(port, entry);
}

void rw_entries_stop(void)
{
	release_until(UINT64_MAX);
}
