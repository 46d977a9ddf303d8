#include "device/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/process_limits.h"
#include "base/settings.h"
#include "dl/verbs.h"

/* What a driver pins for its queues can only be guessed. */
#define MOST_UNSEEN_BYTES (16 * RW_MIB)

static atomic_int_fast64_t locked_bytes;

void rw_count_locked_bytes(struct rw_nic *nic, int64_t change)
{
	locked_bytes += change;
	nic->registered_bytes += change;
}

const char *rw_size_text(uint64_t bytes, char text[RW_SIZE_TEXT_BYTES])
{
	snprintf(text, RW_SIZE_TEXT_BYTES, "%" PRIu64 " bytes", bytes);
	if (bytes >= RW_MIB)
		rw_append(text, RW_SIZE_TEXT_BYTES, " (%.6g MiB)", (double)bytes / (double)RW_MIB);
	return text;
}

/* The kernel's count includes queues, and other libraries' registrations. 0: unknown. */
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
	return bytes;
}

/* exact: the verb asked to pin just that much. */
static bool blame_lock_limit(size_t bytes, bool exact, struct rw_why *why)
{
	const struct rw_memlock memlock = rw_memlock_read();
	char registered[RW_SIZE_TEXT_BYTES];
	char limit[RW_SIZE_TEXT_BYTES];
	uint64_t pinned, unseen;

	if (!rw_memlock_binds(&memlock))
		return false;
	pinned = pinned_bytes();
	unseen = exact && pinned ? 0 : RW_MIN(memlock.soft / 2, MOST_UNSEEN_BYTES);
	if (RW_MAX(pinned, (uint64_t)locked_bytes) + bytes + unseen < memlock.soft)
		return false;
	rw_explain_more(
		why, " This process has already registered %s and may lock %s by RLIMIT_MEMLOCK.",
		rw_size_text((uint64_t)locked_bytes, registered),
		rw_size_text(memlock.soft, limit));
	rw_explain_memlock_remedy(&memlock, why);
	return true;
}

/* EPERM is how the kernel refuses a limit of 0. */
static bool may_be_lock_limit(int err)
{
	return err == -ENOMEM || err == -EPERM;
}

static void blame_nic(const struct rw_nic *nic, int err, struct rw_why *why)
{
	if (err != -ENOMEM && err != -EAGAIN && err != -ENOSPC) {
		rw_explain_more(why, " Check dmesg for errors from the NIC's driver.");
		return;
	}
	rw_explain_more(
		why,
		" On %s this process holds %u queue pairs, %u completion queues and %u memory "
		"regions; the device's maxima, for all processes together, are %d, %d and %d. "
		"See %s; fewer channels%s need less.",
		nic->name, nic->live_qps, nic->live_cqs, nic->live_mrs, nic->limits.max_qp,
		nic->limits.max_cq, nic->limits.max_mr,
		err == -EAGAIN ? "rdma.max in the job's cgroup" : "\"rdma resource\"",
		rw_settings.qps_per_connection > 1 ? ", or a lower NCCL_IB_QPS_PER_CONNECTION,"
						   : "");
}

static void blame_page_entries(const struct rw_nic *nic, int err, struct rw_why *why)
{
	char total[RW_SIZE_TEXT_BYTES];

	rw_explain_more(
		why,
		" This process has %s of host memory registered on %s, and no limit of its "
		"own is in the way (errno %d). The NIC may be out of page entries, which all "
		"processes share: put large buffers on huge pages, or register less.",
		rw_size_text((uint64_t)nic->registered_bytes, total), nic->name, -err);
	/* libibverbs then guards each region against fork(), by pages of the usual size. */
	if ((!rw_verbs.is_fork_initialized || rw_verbs.is_fork_initialized() == IBV_FORK_ENABLED) &&
	    !getenv("RDMAV_HUGEPAGES_SAFE"))
		rw_explain_more(
			why, " With this kernel, those of hugetlbfs need RDMAV_HUGEPAGES_SAFE=1.");
}

void rw_explain_queue_limit(const struct rw_nic *nic, int err, size_t bytes, bool at_maximum,
			    struct rw_why *why)
{
	if (at_maximum || !may_be_lock_limit(err) || !blame_lock_limit(bytes, false, why) ||
	    err == -ENOMEM)
		blame_nic(nic, err, why);
}

void rw_explain_registration_limit(const struct rw_nic *nic, int err, size_t bytes,
				   struct rw_why *why)
{
	bool pages_matter = bytes && nic->live_mrs < (unsigned)nic->limits.max_mr;
	uint64_t longest = nic->limits.max_mr_size;
	char text[RW_SIZE_TEXT_BYTES];

	if (pages_matter && may_be_lock_limit(err) && blame_lock_limit(bytes, true, why))
		return;
	if (longest && bytes > longest)
		rw_explain_more(why, " A region on %s holds at most %s. Register it in parts.",
				nic->name, rw_size_text(longest, text));
	else if (pages_matter && (err == -ENOMEM || err == -EINVAL))
		blame_page_entries(nic, err, why);
	else
		blame_nic(nic, err, why);
}

void rw_explain_setup_failure(int err, struct rw_why *why)
{
	if (err == -EMFILE)
		rw_explain_descriptor_remedy(why);
	else if (err == -EAGAIN)
		rw_explain_more(why, " Raise rdma.max in the job's cgroup.");
	else if (err != -ENOMEM || !blame_lock_limit(0, false, why))
		rw_explain_more(why, " Check dmesg for errors from the NIC's driver.");
}
