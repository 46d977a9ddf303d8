#include "transport/path/ports.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "control/descriptors.h"
#include "transport/path/observer.h"
#include "transport/path/revival.h"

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
	bool drained;
	bool reading;
	bool routine; /* it is down, and has had no event since it was last read */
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

const struct rw_port_status *rw_local_status(unsigned index)
{
	return &ports[index].status;
}

bool rw_local_drained(unsigned index)
{
	return ports[index].drained;
}

void rw_local_set_drained(unsigned index, bool drained)
{
	ports[index].drained = drained;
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

static bool has_gid(const struct rw_port_status *status, const struct rw_gid *gid)
{
	for (unsigned i = 0; i < status->gid_count; i++)
		if (status->gids[i].index == gid->index &&
		    !memcmp(status->gids[i].raw, gid->raw, sizeof(gid->raw)))
			return true;
	return false;
}

bool rw_change_invalidates_qp(const struct rw_port_status *old, const struct rw_port_status *new,
			      const struct rw_gid *gid)
{
	return old->up && (!new->up || old->lid != new->lid || old->pkey != new->pkey ||
			   old->pkey_index != new->pkey_index || old->mtu > new->mtu ||
			   (has_gid(old, gid) && !has_gid(new, gid)));
}

bool rw_status_differs(const struct rw_port_status *a, const struct rw_port_status *b)
{
	for (unsigned i = 0; i < RW_MAX_GIDS; i++)
		if (rw_change_invalidates_qp(a, b, &a->gids[i]) ||
		    rw_change_invalidates_qp(b, a, &b->gids[i]))
			return true;
	return a->speed != b->speed;
}

static RW_LOOP_LOCKED void update(struct local_port *local, const struct rw_port_status *status)
{
	struct rw_port_status old = local->status;

	/* What it last had stays, for the log. */
	if (status->up)
		local->status = *status;
	local->status.up = status->up && !local->port->nic->dead;
	if (rw_status_differs(&old, &local->status))
		local->event_at = rw_now();
	rw_observer->port_read(local->port, &old);
}

static void read_port(struct rw_work *work)
{
	struct local_port *local = rw_container_of(work, struct local_port, work);

	/* Older kernels log each query of a down port, and reading its sysfs state is one. */
	if (local->routine && rw_port_has_no_carrier(local->port))
		local->fresh.up = false;
	else
		rw_port_query(local->port, &local->fresh);
}

static RW_LOOP_LOCKED void read_now(struct local_port *local)
{
	rw_timer_cancel(&local->timer);
	if (local->reading) {
		local->again = true;
	} else if (watching && !local->port->nic->dead) {
		local->reading = true;
		local->routine = !local->status.up && !local->outdated;
		local->again = false;
		local->outdated = false;
		rw_work_submit(&local->work);
	}
}

static RW_LOOP_LOCKED void port_read(struct rw_work *work)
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

static RW_LOOP_LOCKED void time_to_read(struct rw_timer *timer)
{
	read_now(rw_container_of(timer, struct local_port, timer));
}

void rw_local_port_refresh(unsigned index)
{
	struct local_port *local = &ports[index];

	if (watching && !local->timer.when)
		rw_timer_set(&local->timer, RW_MAX(rw_now(), local->read_at + REFRESH_GAP));
}

static RW_LOOP_LOCKED void port_event(struct local_port *local, const struct rw_event *event)
{
	static const struct rw_port_status down;

	rw_info("%s: %s", local->port->name, event->name);
	if (event->kind > RW_EVENT_NIC_DEAD)
		return;

	local->event_at = rw_now();
	local->outdated = true;
	if (event->kind != RW_EVENT_PORT_CHANGED)
		update(local, &down);
	if (event->kind == RW_EVENT_NIC_DEAD) {
		rw_observer->died(local->port, NULL);
		rw_revival_begin(local->port);
	}
	read_now(local);
}

static RW_LOOP_LOCKED void unwatch_nic(struct watched_nic *watched)
{
	if (watched->nic)
		rw_watch_remove(&watched->watch);
	watched->nic = NULL;
}

static RW_LOOP_LOCKED void events_ready(struct rw_watch *watch, uint32_t events)
{
	struct watched_nic *watched = rw_container_of(watch, struct watched_nic, watch);
	struct rw_event event;
	int err;

	(void)events;
	while (!(err = rw_nic_next_event(watched->nic, &event))) {
		if (event.kind == RW_EVENT_CQ_ERROR && event.cq)
			rw_observer->died(NULL, event.cq);
		for (unsigned i = 0; i < rw_port_count(); i++)
			if (event.ports >> i & 1)
				port_event(&ports[i], &event);
	}
	if (err != -EAGAIN)
		unwatch_nic(watched); /* stalls still tell of its failures */
}

static RW_LOOP_LOCKED int watch_nic(struct rw_nic *nic)
{
	struct watched_nic *watched = &nics[nic->index];
	int err;

	watched->watch = (struct rw_watch){ .ready = events_ready, .fd = nic->context->async_fd };
	err = rw_watch_add(&watched->watch, EPOLLIN);
	watched->nic = err ? NULL : nic;
	return err;
}

static RW_LOOP_LOCKED void replace_nic(struct rw_nic *old, struct rw_nic *fresh)
{
	rw_warn("%s has been reset, and is open again.", fresh->name);
	unwatch_nic(&nics[old->index]);
	watch_nic(fresh); /* if not, stalls still tell of its failures */
	for (struct local_port *local = ports; local < ports + rw_port_count(); local++) {
		if (local->port->nic != old)
			continue;
		local->port->nic = fresh;
		local->event_at = rw_now();
		local->outdated = true;
		rw_observer->revived(local->port);
		read_now(local);
	}
}

int rw_ports_watch(struct rw_why *why)
{
	for (unsigned i = 0; i < rw_port_count(); i++)
		ports[i] = (struct local_port){
			.port = rw_port_at(i),
			.status = rw_port_at(i)->initial,
			/* A lane of its own, so that it waits behind no herd. */
			.work = { .run = read_port,
				  .done = port_read,
				  .lane = (uint8_t)(RW_LANES - 1 - i) },
			.timer = { .expired = time_to_read },
		};

	watching = true;
	rw_revivals_start(replace_nic);
	for (unsigned i = 0; i < rw_port_count(); i++)
		if (ports[i].port->nic->dead)
			rw_revival_begin(ports[i].port);
		else if (!ports[i].status.up)
			rw_local_port_refresh(i);
	for (unsigned i = 0; i < rw_nic_count(); i++) {
		int err = rw_nic_at(i)->context ? watch_nic(rw_nic_at(i)) : 0;

		if (err) {
			rw_ports_unwatch();
			return rw_explain_descriptor(why, err, "watch the RDMA devices for events",
						     0);
		}
	}
	return 0;
}

void rw_ports_unwatch(void)
{
	watching = false;
	rw_revivals_stop();
	for (unsigned i = 0; i < rw_nic_count(); i++)
		unwatch_nic(&nics[i]);
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_timer_cancel(&ports[i].timer);
}
