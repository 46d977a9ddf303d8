#include "transport/recovery/entries.h"

#include <stdio.h>
#include <stdlib.h>

#include "control/nic_watch.h"
#include "control/recorder.h"

/* An entry waits so long for its port's counters, which are not worth waiting for any longer. */
#define HOLD_TIME (100 * RW_MSEC)

struct held {
	struct rw_list node;
	uint64_t due;
	const struct rw_port *port;
	struct rw_entry entry;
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

static RW_LOOP_LOCKED void hold(const struct rw_port *port, struct rw_entry *entry)
{
	struct held *one;

	rw_nic_watch_refresh(port);
	if (rw_settings.events == RW_EVENTS_OFF)
		return;
	one = held_count < RW_RECORDER_QUEUE ? malloc(sizeof(*one)) : NULL;
	if (!one) {
		hand_over(port, entry);
		return;
	}
	*one = (struct held){ .due = rw_now() + HOLD_TIME, .port = port, .entry = *entry };
	rw_list_append(&held, &one->node);
	held_count++;
	timer.expired = release_due;
	if (!timer.when)
		rw_timer_set(&timer, one->due);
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
				  .time = rw_wall_time(),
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
	struct rw_message message = { .type = RW_MSG_NEWS, .news.finding = *finding };
	struct rw_entry entry = entry_of(pair->port, finding);

	if (!pair->peer->link)
		return;
	name_peer(&entry, pair->peer, rw_port_pair_remote(pair)->name, true);
	hold(pair->port, &entry);

	message.news.port = (uint8_t)pair->remote;
	snprintf(message.news.from_port, sizeof(message.news.from_port), "%s", pair->port->name);
	rw_message_offer(pair->peer->link, &message);
}

void rw_enter_news(struct rw_peer *peer, const struct rw_message *message)
{
	const struct rw_port *port = rw_port_at(message->news.port);
	struct rw_entry entry = entry_of(port, &message->news.finding);

	if (entry.blame == RW_BLAME_LOCAL || entry.blame == RW_BLAME_PEER)
		entry.blame = entry.blame == RW_BLAME_PEER ? RW_BLAME_LOCAL : RW_BLAME_PEER;
	rw_why_write(&entry.text, "the sender reports: %s", entry.text.text);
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
