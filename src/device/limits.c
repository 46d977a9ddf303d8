#include "device/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static atomic_int_fast64_t locked_bytes;

void rw_count_locked_bytes(int64_t change)
{
	locked_bytes += change;
}

const char *rw_size_text(uint64_t bytes, char text[RW_SIZE_TEXT_BYTES])
{
	snprintf(text, RW_SIZE_TEXT_BYTES, "%" PRIu64 " bytes", bytes);
	if (bytes >= RW_MIB)
		rw_append(text, RW_SIZE_TEXT_BYTES, " (%.6g MiB)", (double)bytes / (double)RW_MIB);
	return text;
}

/* The kernel's count includes queues, and other libraries' registrations. */
static uint64_t pinned_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	uint64_t bytes = 0;
	char line[128];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", strlen("VmPin:")))
			bytes = strtoull(line + strlen("VmPin:"), NULL, 10) * RW_KIB;
	if (status)
		fclose(status);
	return RW_MAX(bytes, (uint64_t)locked_bytes);
}

static uint64_t lock_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

/* Half will do, as what a driver pins for its queues can only be guessed. */
static bool near_lock_limit(size_t bytes)
{
	return lock_limit() != RLIM_INFINITY && pinned_bytes() + bytes > lock_limit() / 2;
}

static bool is_shortage(int err)
{
	return err == -ENOMEM || err == -EAGAIN || err == -ENOSPC || err == -EPERM;
}

static void blame_lock_limit(struct rw_why *why)
{
	char registered[RW_SIZE_TEXT_BYTES];
	char limit[RW_SIZE_TEXT_BYTES];

	rw_explain_more(
		why,
		" This process has already registered %s and may lock %s by RLIMIT_MEMLOCK. "
		"Raise that with \"ulimit -l unlimited\" where the job starts, "
		"LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker.",
		rw_size_text((uint64_t)locked_bytes, registered),
		rw_size_text(lock_limit(), limit));
}

static void blame_nic(const struct rw_nic *nic, struct rw_why *why)
{
	rw_explain_more(
		why,
		" On %s this process holds %u queue pairs, %u completion queues and %u memory "
		"regions; the device's maxima, for all processes together, are %d, %d and %d. "
		"See \"rdma resource\" and any rdma cgroup; fewer channels, or a lower "
		"NCCL_IB_QPS_PER_CONNECTION, need less.",
		nic->name, nic->live_qps, nic->live_cqs, nic->live_mrs, nic->limits.max_qp,
		nic->limits.max_cq, nic->limits.max_mr);
}

void rw_explain_queue_limit(const struct rw_nic *nic, int err, size_t bytes, bool at_maximum,
			    struct rw_why *why)
{
	if (!is_shortage(err)) {
		rw_explain_more(why, " Check dmesg for errors from the NIC's driver.");
		return;
	}
	if (!at_maximum && near_lock_limit(bytes))
		blame_lock_limit(why);
	blame_nic(nic, why);
}

void rw_explain_registration_limit(const struct rw_nic *nic, int err, size_t bytes,
				   struct rw_why *why)
{
	bool at_maximum = nic->live_mrs >= (unsigned)nic->limits.max_mr;

	if (is_shortage(err) && !at_maximum && bytes && near_lock_limit(bytes))
		blame_lock_limit(why);
	else
		rw_explain_queue_limit(nic, err, bytes, true, why);
}
