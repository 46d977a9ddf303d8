/* The clock, chance, and a machine that has one CPU and no files. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "determinism/image.h"
#include "determinism/machine.h"

#define CLOCK_READ_TIME 20

static int fake_clock_gettime(clockid_t clock, struct timespec *time)
{
	task_maybe_preempt();
	world.now += CLOCK_READ_TIME;
	*time = (struct timespec){ (time_t)(world.now / RW_SEC), (long)(world.now % RW_SEC) };
	return 0;
}

static int fake_nanosleep(const struct timespec *time, struct timespec *left)
{
	task_sleep((uint64_t)time->tv_sec * RW_SEC + (uint64_t)time->tv_nsec);
	return 0;
}

static int fake_usleep(unsigned microseconds)
{
	task_sleep(microseconds * RW_USEC);
	return 0;
}

static ssize_t fake_getrandom(uint8_t *bytes, size_t size, unsigned flags)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)draw();
	return (ssize_t)size;
}

static int fake_getpid(void)
{
	return 100 + task_process()->index;
}

static int fake_gethostname(char *name, size_t size)
{
	snprintf(name, size, "%s", task_process()->name);
	return 0;
}

static int fake_pthread_getaffinity_np(struct task *thread, size_t size, cpu_set_t *cpus)
{
	CPU_ZERO_S(size, cpus);
	CPU_SET_S(0, size, cpus);
	return 0;
}

static int fake_pthread_setaffinity_np(struct task *thread, size_t size, const cpu_set_t *cpus)
{
	return CPU_ISSET_S(0, size, cpus) ? 0 : EINVAL;
}

static int no_such_file(void)
{
	errno = ENOENT;
	return -1;
}

static int fake_access(const char *path, int mode)
{
	return strstr(path, "nvidia_peermem") && !machine.lacks_peermem ? 0 : no_such_file();
}

const struct fake system_fakes[] = {
	FAKE(clock_gettime),
	FAKE(nanosleep),
	FAKE(usleep),
	FAKE(getrandom),
	FAKE(getpid),
	FAKE(gethostname),
	FAKE(access),
	FAKE(pthread_getaffinity_np),
	FAKE(pthread_setaffinity_np),

	{ "__open_2", no_such_file },
	{ "madvise", no_such_file },
	{ "syscall", no_such_file },
	{ NULL },
};
