#include "base/process_limits.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives its first one a fixed number. */
#define HOSTS_USER_NAMESPACE "user:[4026531837]"

static void read_limit(int resource, uint64_t *soft, uint64_t *hard)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource, &limit);
	*soft = limit.rlim_cur == RLIM_INFINITY ? RW_UNLIMITED : limit.rlim_cur;
	*hard = limit.rlim_max == RLIM_INFINITY ? RW_UNLIMITED : limit.rlim_max;
}

static bool has_ipc_lock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) && sets[0].effective & 1U << CAP_IPC_LOCK;
}

/* A kernel without user namespaces has no such link. */
static bool in_hosts_user_namespace(void)
{
	char name[32] = "";

	return readlink("/proc/self/ns/user", name, sizeof(name) - 1) < 0 ||
	       !strcmp(name, HOSTS_USER_NAMESPACE);
}

struct rw_memlock rw_memlock_read(void)
{
	struct rw_memlock memlock = { .has_capability = has_ipc_lock() };

	read_limit(RLIMIT_MEMLOCK, &memlock.soft, &memlock.hard);
	memlock.exempt = memlock.has_capability && in_hosts_user_namespace();
	return memlock;
}

void rw_explain_memlock_remedy(const struct rw_memlock *memlock, struct rw_why *why)
{
	if (memlock->has_capability && !memlock->exempt)
		rw_explain_more(why, " CAP_IPC_LOCK does not count in this user namespace.");
	if (memlock->hard == RW_UNLIMITED) {
		rw_explain_more(why, " Run \"ulimit -l unlimited\" where the job starts; the hard "
				     "limit allows it.");
		return;
	}
	if (memlock->soft < memlock->hard)
		rw_explain_more(why, " \"ulimit -l %" PRIu64 "\" raises it to the hard limit.",
				memlock->hard / RW_KIB);
	rw_explain_more(why,
			" \"ulimit -l unlimited\" needs the hard limit lifted first: memlock in "
			"limits.conf, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in "
			"Docker.");
}

void rw_explain_descriptor_remedy(struct rw_why *why)
{
	uint64_t soft, hard;

	read_limit(RLIMIT_NOFILE, &soft, &hard);
	if (soft < hard)
		rw_explain_more(why, " Raise the limit with `ulimit -n %" PRIu64 "`.", hard);
	else
		rw_explain_more(
			why,
			" `ulimit -n` is at its hard limit of %" PRIu64
			": raise nofile in limits.conf, LimitNOFILE in systemd, or --ulimit "
			"nofile in Docker.",
			hard);
}

void rw_explain_thread_remedy(struct rw_why *why)
{
	uint64_t soft, hard;

	/* Root is not held to it. */
	read_limit(RLIMIT_NPROC, &soft, &hard);
	if (soft != RW_UNLIMITED && (getuid() || !in_hosts_user_namespace()))
		rw_explain_more(why, " This user may have %" PRIu64 " threads (`ulimit -u`).",
				soft);
	read_limit(RLIMIT_AS, &soft, &hard);
	if (soft != RW_UNLIMITED)
		rw_explain_more(why, " Stacks count against %" PRIu64 " KiB (`ulimit -v`).",
				soft / RW_KIB);
	rw_explain_more(why, " See the cgroup's pids.max, and kernel.threads-max.");
}
