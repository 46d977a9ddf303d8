#include "control/descriptors.h"

#include <errno.h>
#include <sys/resource.h>

int rw_explain_descriptor(struct rw_why *why, int err, const char *what, size_t sockets)
{
	struct rlimit limit;

	if (err == -EMFILE && !getrlimit(RLIMIT_NOFILE, &limit))
		return rw_explain(why, err,
				  "cannot %s: this process holds all %llu descriptors that "
				  "RLIMIT_NOFILE allows (EMFILE), %zu of them Railweave's sockets, "
				  "one per peer process. Raise the limit with `ulimit -n`.",
				  what, (unsigned long long)limit.rlim_cur, sockets);
	if (err == -ENFILE)
		return rw_explain(
			why, err,
			"cannot %s: the host is out of descriptors (ENFILE). Raise fs.file-max.",
			what);
	return rw_explain(why, err, "cannot %s: %s. Check this process's limits with `ulimit -a`.",
			  what, rw_errno_text(err));
}
