/*
 * Repeats a slow verb that a provider refuses for no lasting reason:
 *
 *	struct rw_retry retry = { .nic = nic, .verb = "ibv_create_qp" };
 *
 *	do
 *		err = ...;
 *	while (rw_try_again(&retry, err));
 *
 * Threading: any thread that may sleep.
 */
#ifndef RW_DEVICE_RETRY_H
#define RW_DEVICE_RETRY_H

#include "device/port.h"

struct rw_retry {
	struct rw_nic *nic;
	const char *verb;
	unsigned tries;
	int refusal; /* the last one */
};

/* Pauses before it says so, for 1.4 s in all. A process's first late success is logged. */
bool rw_try_again(struct rw_retry *retry, int err);

/* If err is a refusal that was tried again in vain, adds sentences about that to why. */
bool rw_explain_refusal(const struct rw_retry *retry, int err, struct rw_why *why);

#endif
