#include "transport/path/revival.h"

#include <string.h>

#include "base/clock.h"
#include "transport/queue/pool.h"

/* A reset takes some seconds to a minute. The pause is a tenth of the time since the NIC died. */
#define SHORTEST_PAUSE RW_SEC
#define LONGEST_PAUSE (30 * RW_SEC)

static struct revival {
	const struct rw_port *port; /* NULL: its NIC has not died */
	struct rw_nic *fresh;       /* the worker's; NULL if it has none */
	uint64_t began;
	struct rw_timer timer;
	struct rw_work work;
} revivals[RW_MAX_PORTS]; /* by the dead NIC's index */

static void (*on_opened)(struct rw_nic *old, struct rw_nic *fresh); /* NULL: stopped */

static RW_LOOP_LOCKED void try_later(struct revival *revival)
{
	uint64_t now = rw_now(), pause = RW_MAX((now - revival->began) / 10, SHORTEST_PAUSE);

	if (rw_nic_count() < RW_MAX_PORTS)
		rw_timer_set(&revival->timer, now + RW_MIN(pause, LONGEST_PAUSE));
	else
		rw_warn("%s will not be opened again, as this process has opened NICs %d times. "
			"Restart the job to use it.",
			revival->port->nic->name, RW_MAX_PORTS);
}

static void try_to_open(struct rw_work *work)
{
	struct revival *revival = rw_container_of(work, struct revival, work);

	revival->fresh = rw_nic_open_again(revival->port);
}

static RW_LOOP_LOCKED void tried(struct rw_work *work)
{
	struct revival *revival = rw_container_of(work, struct revival, work);

	if (on_opened && revival->fresh)
		on_opened(revival->port->nic, revival->fresh);
	else if (on_opened)
		try_later(revival);
}

static RW_LOOP_LOCKED void time_to_try(struct rw_timer *timer)
{
	rw_work_submit(&rw_container_of(timer, struct revival, timer)->work);
}

void rw_revival_begin(const struct rw_port *port)
{
	struct revival *revival = &revivals[port->nic->index];

	if (revival->port)
		return;
	*revival = (struct revival){
		.port = port,
		.began = rw_now(),
		.timer = { .expired = time_to_try },
		.work = { .run = try_to_open,
			  .done = tried,
			  .kind = RW_WORK_CLEANUP,
			  .lane = rw_nic_lane(port) },
	};
	try_later(revival);
}

void rw_revivals_start(void (*opened)(struct rw_nic *old, struct rw_nic *fresh))
{
	memset(revivals, 0, sizeof(revivals));
	on_opened = opened;
}

void rw_revivals_stop(void)
{
	on_opened = NULL;
	for (unsigned i = 0; i < RW_MAX_PORTS; i++)
		rw_timer_cancel(&revivals[i].timer);
}
