/* What the job's launcher says of this process, in its environment. */
#ifndef RW_BASE_LAUNCHER_H
#define RW_BASE_LAUNCHER_H

/* Each may be empty. */
struct rw_job {
	char id[32];
	char rank[16];
};

struct rw_job rw_launcher_job(void);

#endif
