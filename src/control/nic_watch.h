/*
 * What the NIC's own counters of a port have done lately: in the last one to two periods.
 *
 * Workers read them, in lanes of their own, so only the end of the loop waits for the firmware. A
 * port that has no counters is read once.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_CONTROL_NIC_WATCH_H
#define RW_CONTROL_NIC_WATCH_H

#include "base/clock.h"
#include "base/nic_counters.h"
#include "control/loop.h"
#include "device/port.h"

#define RW_NIC_WATCH_PERIOD (60 * RW_SEC)

/* period_ended() is given what rose in that period alone. */
RW_LOOP_LOCKED void rw_nic_watch_start(void (*period_ended)(const struct rw_port *port,
							    const struct rw_nic_reading *rise));
RW_LOOP_LOCKED void rw_nic_watch_stop(void);

/* From now on. */
RW_LOOP_LOCKED void rw_nic_watch(const struct rw_port *port);

/* Has a port that is watched read again, unless it has just been. */
RW_LOOP_LOCKED void rw_nic_watch_refresh(const struct rw_port *port);

/* As last read. */
RW_LOOP_LOCKED void rw_nic_watch_rise(const struct rw_port *port, struct rw_nic_reading *rise);

#endif
