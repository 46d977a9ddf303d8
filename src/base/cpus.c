#include "base/cpus.h"

#include <string.h>

static const struct rw_cpus unknown;

void rw_cpus_get(struct rw_cpus *cpus)
{
	if (pthread_getaffinity_np(pthread_self(), sizeof(cpus->sets), cpus->sets))
		*cpus = unknown;
}

bool rw_cpus_equal(const struct rw_cpus *a, const struct rw_cpus *b)
{
	return !memcmp(a, b, sizeof(*a));
}

void rw_cpus_apply(const struct rw_cpus *cpus, pthread_t thread)
{
	if (!rw_cpus_equal(cpus, &unknown))
		pthread_setaffinity_np(thread, sizeof(cpus->sets), cpus->sets);
}

void rw_cpus_visit(const struct rw_cpus *cpus, struct rw_cpus *own)
{
	rw_cpus_get(own);
	if (rw_cpus_equal(own, cpus))
		*own = unknown;
	else if (!rw_cpus_equal(own, &unknown)) /* or there would be no way back */
		rw_cpus_apply(cpus, pthread_self());
}

void rw_cpus_leave(const struct rw_cpus *own)
{
	rw_cpus_apply(own, pthread_self());
}
