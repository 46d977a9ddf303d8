/*
 * Keeps outages that go on and on from flooding the log: a few are warnings, and the rest are
 * summed up at growing intervals.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_SUMMARY_H
#define RW_TRANSPORT_RECOVERY_SUMMARY_H

#include "transport/recovery/port_pair.h"

/* Counts an outage. False: it is left to the next summary. */
RW_LOOP_LOCKED bool rw_summary_admits(const struct rw_port_pair *pair);

/* Logs what is left, as the plugin stops. */
RW_LOOP_LOCKED void rw_summary_stop(void);

#endif
