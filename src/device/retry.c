#include "device/retry.h"

#include <errno.h>
#include <unistd.h>

/* Some providers refuse most calls, and a job makes thousands. */
#define MANY_TRIES 64U
#define FEW_TRIES 4U
#define FIRST_PAUSE_US 100U
#define MOST_DOUBLINGS 8U

#define REMEDY "Update rdma-core and the NIC's provider library (ibverbs-providers)."

static bool is_passing(int err)
{
	return err == -EFAULT || err == -EINTR || err == -EBUSY;
}

/* EAGAIN is also how an rdma cgroup says that its limit is reached. */
static unsigned tries_allowed(const struct rw_retry *retry, int err)
{
	if (is_passing(err))
		return retry->nic->keeps_refusing == retry->verb ? FEW_TRIES : MANY_TRIES;
	return err == -EAGAIN ? FEW_TRIES : 1;
}

static void report_late_success(const struct rw_retry *retry)
{
	static atomic_bool warned;

	if (!atomic_exchange(&warned, true))
		rw_warn("%s failed on %s (%s, errno %d), and worked at try %u. Such calls are "
			"repeated from now on without a warning. " REMEDY,
			retry->verb, retry->nic->name, rw_errno_text(retry->refusal),
			-retry->refusal, retry->tries);
}

bool rw_try_again(struct rw_retry *retry, int err)
{
	struct rw_nic *nic = retry->nic;

	retry->tries++;
	if (!err) {
		if (nic->keeps_refusing == retry->verb)
			nic->keeps_refusing = NULL;
		if (retry->refusal)
			report_late_success(retry);
		return false;
	}
	retry->refusal = err;
	if (retry->tries == MANY_TRIES)
		nic->keeps_refusing = retry->verb;
	if (nic->dead || retry->tries >= tries_allowed(retry, err))
		return false;
	usleep(FIRST_PAUSE_US << RW_MIN(retry->tries - 1, MOST_DOUBLINGS));
	return true;
}

bool rw_explain_refusal(const struct rw_retry *retry, int err, struct rw_why *why)
{
	if (!is_passing(err) || retry->tries < 2)
		return false;
	rw_explain_more(why, " %s failed on %s in all %u tries (errno %d). " REMEDY, retry->verb,
			retry->nic->name, retry->tries, -err);
	return true;
}
