#include "control/descriptors.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/process_limits.h"

int rw_explain_descriptor(struct rw_why *why, int err, const char *what, size_t sockets)
{
	struct rlimit limit;

	rw_why_write(why, "cannot %s: %s.", what, rw_errno_text(err));
	if (err == -EMFILE && !getrlimit(RLIMIT_NOFILE, &limit)) {
		rw_why_write(why,
			     "cannot %s: this process holds all %llu descriptors that "
			     "RLIMIT_NOFILE allows (EMFILE), %zu of them Railweave's sockets, "
			     "one per peer process.",
			     what, (unsigned long long)limit.rlim_cur, sockets);
		rw_explain_descriptor_remedy(why);
	} else if (err == -ENFILE) {
		rw_explain_more(why,
				" The host is out of descriptors (ENFILE). Raise fs.file-max.");
	} else if (err == -EAGAIN) {
		rw_explain_thread_remedy(why);
	} else if (err == -ENOSPC) {
		rw_explain_more(why, " Raise fs.epoll.max_user_watches.");
	} else if (err == -ENOMEM || err == -ENOBUFS) {
		rw_explain_more(why, " Free some memory on this host, or in this job's cgroup.");
	} else if (err == -EPERM || err == -EACCES) {
		rw_explain_more(
			why, " Look for a seccomp profile or a security module that forbids it.");
	}
	return err;
}
