#include "device_memory.h"

#include "sim/sim_api.h"
#include "standin.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct rw_sim_api *sim;
static void *driver;

static void find_simulator(void)
{
	if (!getenv("RW_STANDIN_SIM_MEMORY"))
		return;
	sim = rw_sim_find();
	if (!sim)
		standin_die("RW_STANDIN_SIM_MEMORY works only under 'railweave sim'");
	driver = dlopen("libcuda.so.1", RTLD_NOW); /* where the plugin, too, asks about a pointer */
	if (!driver || !dlsym(driver, "rw_sim_current_gpu"))
		standin_die("RW_STANDIN_SIM_MEMORY needs a fabric with a GPU");
}

static bool simulated(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_simulator);
	return sim;
}

void *simulated_driver(const char *name)
{
	return simulated() ? dlsym(driver, name) : NULL;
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

/* NCCL clears 9 MiB for each connection, and uses few of them. Dropped pages read as zeroes. */
void device_memory_fill(void *address, int byte, size_t size)
{
	size_t pages = size - size % (size_t)getpagesize();
	char *view = device_view(address);

	if (byte || view == address || madvise(view, pages, MADV_DONTNEED))
		pages = 0;
	memset(view + pages, byte, size - pages);
}

void device_memory_land(void)
{
	if (simulated())
		sim->gpu_land(UINT_MAX);
}

void *device_view(const void *address)
{
	void *view = simulated() ? sim->gpu_view(address) : NULL;

	return view ? view : (void *)address;
}
