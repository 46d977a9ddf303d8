#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/doctor/check.h"

/* NCCL's sockets, and a control link for each peer process. */
#define ENOUGH_DESCRIPTORS 4096

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) && sets[0].effective & 1u << CAP_IPC_LOCK;
}

static json_t *limit_or_null(rlim_t limit)
{
	return limit == RLIM_INFINITY ? json_null() : json_integer((json_int_t)limit);
}

static void check_locked_memory(struct rw_check *check)
{
	bool exempt = may_lock_any_amount();
	struct rlimit limit;
	unsigned long long kib;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	rw_check_fact(check, "memlock_bytes", limit_or_null(limit.rlim_cur));
	rw_check_fact(check, "memlock_exempt", json_boolean(exempt));
	if (limit.rlim_cur == RLIM_INFINITY) {
		rw_check_line(check, "Locked memory: unlimited");
		return;
	}
	kib = limit.rlim_cur / RW_KIB;
	rw_check_line(check, "Locked memory: %llu KiB%s", kib,
		      exempt ? ", which CAP_IPC_LOCK lifts" : "");
	if (!exempt)
		rw_check_find(
			check, RW_SEVERITY_WARNING, "memlock",
			"Run the job under ulimit -l unlimited: memlock in limits.conf, "
			"LimitMEMLOCK=infinity for slurmd, or --ulimit memlock=-1 for Docker.",
			"Locked memory is limited to %llu KiB, and every registered host "
			"buffer and queue counts against it.",
			kib);
}

/* NCCL raises the soft limit to the hard one. */
static void check_descriptors(struct rw_check *check)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	rw_check_fact(check, "descriptors", limit_or_null(limit.rlim_max));
	rw_check_line(check, "Descriptors: %llu", (unsigned long long)limit.rlim_max);
	if (limit.rlim_max < ENOUGH_DESCRIPTORS)
		rw_check_find(check, RW_SEVERITY_WARNING, "descriptors",
			      "Raise the hard limit (ulimit -Hn) well above the number of ranks.",
			      "A process may hold only %llu descriptors, and needs one for each "
			      "peer process besides NCCL's own.",
			      (unsigned long long)limit.rlim_max);
}

void rw_check_limits(struct rw_check *check)
{
	check_locked_memory(check);
	check_descriptors(check);
}
