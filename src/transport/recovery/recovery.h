/* Recovery, as the observer of connections, paths and ports. It decides, and calls no verb. */
#ifndef RW_TRANSPORT_RECOVERY_RECOVERY_H
#define RW_TRANSPORT_RECOVERY_RECOVERY_H

#include "base/locking.h"

/* Before any port is watched, and after the last connection has closed. */
RW_LOOP_LOCKED void rw_recovery_start(void);
RW_LOOP_LOCKED void rw_recovery_stop(void);

#endif
