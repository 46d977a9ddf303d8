#include "control/nic_watch.h"

/* Trouble comes in herds; the port is read once for many. */
#define REFRESH_GAP (50 * RW_MSEC)

#define FIRST_LANE (RW_LANES / 2)

static struct watched_port {
	const struct rw_port *port; /* NULL: not watched */
	struct rw_work work;
	struct rw_timer timer;
	bool reading;
	bool period_is_over;
	uint64_t read_at;
	struct rw_nic_reading fresh; /* the worker's */
	struct rw_nic_reading latest;
	struct rw_nic_reading this_period; /* as each began */
	struct rw_nic_reading last_period;
} ports[RW_MAX_PORTS];

static void (*on_period)(const struct rw_port *port, const struct rw_nic_reading *rise)
	RW_LOOP_GUARDED;

static void read_counters(struct rw_work *work)
{
	struct watched_port *watched = rw_container_of(work, struct watched_port, work);

	rw_nic_counters_read(watched->port->nic->name, watched->port->number, &watched->fresh);
}

static RW_LOOP_LOCKED void begin_period(struct watched_port *watched)
{
	const bool first = !watched->this_period.present;
	struct rw_nic_reading rise;

	rw_nic_counters_rise(&watched->this_period, &watched->latest, &rise);
	watched->last_period = first ? watched->latest : watched->this_period;
	watched->this_period = watched->latest;
	watched->period_is_over = false;
	if (watched->latest.present || watched->last_period.present)
		rw_timer_set(&watched->timer, watched->read_at + RW_NIC_WATCH_PERIOD);
	on_period(watched->port, &rise);
}

static RW_LOOP_LOCKED void counters_read(struct rw_work *work)
{
	struct watched_port *watched = rw_container_of(work, struct watched_port, work);

	watched->reading = false;
	watched->read_at = rw_now();
	watched->latest = watched->fresh;
	if (on_period && watched->period_is_over)
		begin_period(watched);
}

static RW_LOOP_LOCKED void read_now(struct watched_port *watched)
{
	if (watched->reading || !on_period)
		return;
	watched->reading = true;
	rw_work_submit(&watched->work);
}

static RW_LOOP_LOCKED void end_period(struct rw_timer *timer)
{
	struct watched_port *watched = rw_container_of(timer, struct watched_port, timer);

	watched->period_is_over = true;
	read_now(watched);
}

void rw_nic_watch(const struct rw_port *port)
{
	struct watched_port *watched = &ports[port->index];

	if (watched->port)
		return;
	*watched = (struct watched_port){
		.port = port,
		.work = { .run = read_counters,
			  .done = counters_read,
			  .lane = (uint8_t)(FIRST_LANE + port->index) },
		.timer = { .expired = end_period },
	};
	end_period(&watched->timer);
}

void rw_nic_watch_refresh(const struct rw_port *port)
{
	struct watched_port *watched = &ports[port->index];

	if (watched->this_period.present && rw_now() > watched->read_at + REFRESH_GAP)
		read_now(watched);
}

void rw_nic_watch_rise(const struct rw_port *port, struct rw_nic_reading *rise)
{
	rw_nic_counters_rise(&ports[port->index].last_period, &ports[port->index].latest, rise);
}

/* Only what was written is cleared, as the rest takes no memory. */
void rw_nic_watch_start(void (*period_ended)(const struct rw_port *port,
					     const struct rw_nic_reading *rise))
{
	on_period = period_ended;
	for (unsigned i = 0; i < RW_MAX_PORTS; i++)
		if (ports[i].port)
			ports[i] = (struct watched_port){ 0 };
}

void rw_nic_watch_stop(void)
{
	on_period = NULL;
	for (unsigned i = 0; i < RW_MAX_PORTS; i++)
		if (ports[i].port)
			rw_timer_cancel(&ports[i].timer);
}
