#include "transport/path/ports.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/recovery/health.h"
#include "transport/recovery/publish.h"

/* An address can return with no event, so a port that is down is read: often at first. */
#define EAGER_POLL (40 * RW_MSEC)
#define EAGER_TIME (10 * RW_SEC)
#define PATIENT_POLL RW_SEC

/* Failures come in herds; the port is read once for many. */
#define REFRESH_GAP (20 * RW_MSEC)

static struct local_port {
	struct rw_port *port;
	struct rw_port_status status;
	struct rw_port_status fresh; /* the worker's */
	struct rw_work work;
	struct rw_timer timer;
	bool reading;
	bool again;
	bool outdated; /* an event came while it was being read */
	uint64_t read_at;
	uint64_t event_at;
} ports[RW_MAX_PORTS];

static struct watched_nic {
	struct rw_watch watch;
	struct rw_nic *nic; /* NULL: not watched */
} nics[RW_MAX_PORTS];

static bool watching;
static struct rw_work topology;

const struct rw_port_status *rw_local_status(unsigned index)
{
	return &ports[index].status;
}

bool rw_address_on_port(const uint8_t *address)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		const struct rw_port_status *status = &rw_port_at(i)->initial;

		for (unsigned j = 0; j < status->gid_count; j++)
			if (!memcmp(status->gids[j].raw, address, sizeof(status->gids[j].raw)))
				return true;
	}
	return false;
}

static void update(struct local_port *local, const struct rw_port_status *status)
{
	struct rw_port_status old = local->status;

	/* What it last had stays, for the log. */
	if (status->up)
		local->status = *status;
	local->status.up = status->up && !local->port->nic->dead;
	rw_publish_ports();

	if (rw_status_differs(&old, &local->status)) {
		local->event_at = rw_now();
		rw_local_port_changed(local->port, &old);
	}
}

static void read_port(struct rw_work *work)
{
	struct local_port *local = rw_container_of(work, struct local_port, work);

	rw_port_query(local->port, &local->fresh);
}

static void read_now(struct local_port *local)
{
	rw_timer_cancel(&local->timer);
	if (local->reading) {
		local->again = true;
	} else if (watching && !local->port->nic->dead) {
		local->reading = true;
		local->again = false;
		local->outdated = false;
		rw_work_submit(&local->work);
	}
}

static void port_read(struct rw_work *work)
{
	struct local_port *local = rw_container_of(work, struct local_port, work);
	uint64_t now = rw_now();

	local->reading = false;
	local->read_at = now;
	if (!watching)
		return;
	if (!local->outdated)
		update(local, &local->fresh);

	if (local->again)
		read_now(local);
	else if (!local->status.up && !local->timer.when)
		rw_timer_set(
			&local->timer,
			now + (now - local->event_at < EAGER_TIME ? EAGER_POLL : PATIENT_POLL));
}

static void time_to_read(struct rw_timer *timer)
{
	read_now(rw_container_of(timer, struct local_port, timer));
}

void rw_local_port_refresh(unsigned index)
{
	struct local_port *local = &ports[index];

	if (watching && !local->timer.when)
		rw_timer_set(&local->timer, RW_MAX(rw_now(), local->read_at + REFRESH_GAP));
}

static void port_event(struct local_port *local, const struct rw_event *event)
{
	static const struct rw_port_status down;

	rw_info("%s: %s", local->port->name, event->name);
	if (event->kind > RW_EVENT_NIC_DEAD)
		return;

	local->event_at = rw_now();
	local->outdated = true;
	if (event->kind != RW_EVENT_PORT_CHANGED)
		update(local, &down);
	if (event->kind == RW_EVENT_NIC_DEAD)
		rw_local_port_died(local->port);
	read_now(local);
}

static void unwatch_nic(struct watched_nic *watched)
{
	if (watched->nic)
		rw_watch_remove(&watched->watch);
	watched->nic = NULL;
}

static void events_ready(struct rw_watch *watch, uint32_t events)
{
	struct watched_nic *watched = rw_container_of(watch, struct watched_nic, watch);
	struct rw_event event;
	int err;

	(void)events;
	while (!(err = rw_nic_next_event(watched->nic, &event))) {
		if (event.kind == RW_EVENT_CQ_ERROR)
			rw_cq_died(event.cq);
		for (unsigned i = 0; i < rw_port_count(); i++)
			if (event.ports >> i & 1)
				port_event(&ports[i], &event);
	}
	if (err != -EAGAIN)
		unwatch_nic(watched); /* stalls still tell of its failures */
}

int rw_ports_watch(struct rw_why *why)
{
	memset(&topology, 0, sizeof(topology));
	for (unsigned i = 0; i < rw_port_count(); i++)
		ports[i] = (struct local_port){
			.port = rw_port_at(i),
			.status = rw_port_at(i)->initial,
			.work = { .run = read_port, .done = port_read },
			.timer = { .expired = time_to_read },
		};

	watching = true;
	for (unsigned i = 0; i < rw_nic_count(); i++) {
		int err;

		nics[i].watch = (struct rw_watch){ .ready = events_ready,
						   .fd = rw_nic_at(i)->context->async_fd };
		err = rw_watch_add(&nics[i].watch, EPOLLIN);
		if (err) {
			rw_ports_unwatch();
			return rw_explain(why, err,
					  "cannot watch the RDMA devices for events (%s). Check "
					  "fs.epoll.max_user_watches and free memory.",
					  rw_errno_text(err));
		}
		nics[i].nic = rw_nic_at(i);
	}
	return 0;
}

void rw_ports_unwatch(void)
{
	watching = false;
	for (unsigned i = 0; i < rw_nic_count(); i++)
		unwatch_nic(&nics[i]);
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_timer_cancel(&ports[i].timer);
}

static void load_topology(struct rw_work *work)
{
	(void)work;
	rw_topology_load();
}

static void topology_loaded(struct rw_work *work)
{
	(void)work;
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		if (peer->subscribed && watching)
			rw_peer_subscribe(peer);
	}
}

void rw_topology_wanted(void)
{
	if (topology.run || rw_port_count() == 1 || !rw_settings.recovery)
		return;
	topology.run = load_topology;
	topology.done = topology_loaded;
	rw_work_submit(&topology);
}
