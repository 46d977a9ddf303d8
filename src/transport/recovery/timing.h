/* Every time that recovery goes by, apart from the two settings: stall timeout and grace period. */
#ifndef RW_TRANSPORT_RECOVERY_TIMING_H
#define RW_TRANSPORT_RECOVERY_TIMING_H

#include "base/clock.h"

/* The watchdog's visits: under ten wake-ups a second, and two to the default stall timeout. */
#define RW_TICK (105 * RW_MSEC)

/* While the control link is down, a probe this often shows that the peer is still there. */
#define RW_SIGN_OF_LIFE_GAP (500 * RW_MSEC)

/* A control link that was away for a moment is back by now, though its first SYN was lost. */
#define RW_REDIAL_TIME (1500 * RW_MSEC)

/* A retiring path is looked at this often, as no event says that its last chunk has arrived. */
#define RW_RETIRING_POLL RW_MSEC

/* At each tick; the other connections of the pool wait for the next. */
#define RW_VISITS_PER_TICK 1024

/*
 * The lead that an attempt on one port pair has, before the next is tried beside it. It runs from
 * the last step that any attempt on that rail took. On a proven pair it is longer.
 */
#define RW_PROVEN_STAGGER (250 * RW_MSEC)
#define RW_OPEN_STAGGER (30 * RW_MSEC)

/* A path that is getting its keys stands for an active one this long. Its NIC may have hung. */
#define RW_JOINING_STAGGER RW_SEC

/* The most that a connection with no path waits, before it takes a drained port as well. */
#define RW_DRAINED_STAGGER (2 * RW_SEC)

/* What is left of that lead once the probe is out. At set-up no traffic waits, so it is longer. */
#define RW_PROBE_STAGGER (2 * RW_MSEC)
#define RW_FIRST_PROBE_STAGGER (250 * RW_MSEC)

/* A probe queues behind the chunks that are stalled. One that takes as long as this met a queue. */
#define RW_CONGESTED_PROBE_TIME (30 * RW_MSEC)
#define RW_STAGGER_PER_CHUNK (4 * RW_MSEC)

/* How long a probe may take. It grows with each failure, in case the way is only slow. */
#define RW_FIRST_PROBE_TIME RW_SEC
#define RW_LONGEST_PROBE_TIME (3 * RW_SEC)

/* An alternate that has carried nothing for this long may have gone with the present outage. */
#define RW_PROOF_LIFE RW_SEC

/* Other peers wait this long at most for the first attempt on a rail, and remember its failure. */
#define RW_SCOUT_TIME (2 * RW_SEC)
#define RW_RAIL_MEMORY (60 * RW_SEC)

/* A pair is left once it has lost this much more time than it has not; at first for this long. */
#define RW_LOSS_DEBT (600 * RW_MSEC)
#define RW_LOSS_PER_STALL (280 * RW_MSEC) /* at most, so that one outage is not enough */
#define RW_FIRST_SHUN (10 * RW_SEC)

/* Between probes of a port pair that is down. */
#define RW_FIRST_BACKOFF (5 * RW_MSEC)
#define RW_LONGEST_BACKOFF (3 * RW_SEC)
#define RW_LONGEST_HOPELESS_BACKOFF (60 * RW_SEC) /* it never worked, and another pair does */

/* Before traffic returns. Each outage that soon follows another doubles the wait. */
#define RW_FIRST_HOLD (125 * RW_MSEC)
#define RW_LONGEST_HOLD (6 * RW_SEC)
#define RW_FLAP_MEMORY (60 * RW_SEC)

/* A port that a buffer was denied is asked again after this, as the buffer may have gone. */
#define RW_DENIAL_TIME (5 * RW_SEC)

/* An outage that ends sooner gets a single line in the log. */
#define RW_QUIET_OUTAGE RW_SEC

/* One with no path gets a warning after this, however many there have been. */
#define RW_LONG_OUTAGE (10 * RW_SEC)

/* A pair or a port that stays slow or lossy is recorded again after this. */
#define RW_REMINDER_GAP (300 * RW_SEC)

/* A peer to which this host has no route is tried for this long, in case it is on the same link. */
#define RW_UNROUTABLE_TIME (25 * RW_SEC)
#define RW_ROUTES_MEMORY (2 * RW_SEC)

/* Outages less than this apart are one spell, which is summed up at these intervals. */
#define RW_SPELL_GAP (600 * RW_SEC)
#define RW_FIRST_SUMMARY_GAP (60 * RW_SEC)
#define RW_LONGEST_SUMMARY_GAP (1800 * RW_SEC)

/* With the control link refused, a peer whose QPs answer no probe for this long seems gone. */
#define RW_SEEMS_GONE (1500 * RW_MSEC)
#define RW_LONG_REFUSAL (30 * RW_SEC) /* gets a warning though they do answer */

/* For an idle peer to miss TCP, and connect its lifeline. */
#define RW_LIFELINE_TIME (15 * RW_SEC)

/* A peer's service thread that runs answers a ping within this. */
#define RW_SLOWEST_ANSWER RW_SEC

/* A wait that a long grace period allows gets a warning after this. */
#define RW_LONG_SILENCE ((RW_USUAL_GRACE_SECONDS + 10) * RW_SEC)

/* The control link says better why it never connected, so it gets this long beyond the grace. */
#define RW_LINK_ALLOWANCE (2 * RW_SEC)

/* Until it has connected, a peer's name is incomplete. Only a slower set-up is published so. */
#define RW_QUIET_SET_UP (2 * RW_SEC)

#endif
