#include "device_memory.h"

#include "sim/sim_api.h"
#include "standin.h"

#include <pthread.h>
#include <stdlib.h>

static const struct rw_sim_api *sim;

static void find_simulator(void)
{
	if (!getenv("RW_STANDIN_SIM_MEMORY"))
		return;
	sim = rw_sim_find();
	if (!sim)
		standin_die("RW_STANDIN_SIM_MEMORY works only under 'railweave sim'");
}

static bool simulated(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_simulator);
	return sim;
}

void *device_memory_alloc(int device, size_t size)
{
	void *address;

	if (!simulated())
		return NULL;
	address = sim->gpu_alloc(device, size);
	if (!address)
		standin_die("the simulated GPU %d cannot give %zu bytes: %m", device, size);
	return address;
}

void device_memory_free(void *address)
{
	sim->gpu_free(address);
}

void *device_view(const void *address)
{
	void *view = simulated() ? sim->gpu_view(address) : NULL;

	return view ? view : (void *)address;
}
