#include "cli/watch/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "cli/text.h"

#define MAX_NAMESPACES 1024

struct search {
	const struct rw_process_filter *filter;
	struct rw_snapshot *snapshot;
	size_t visited_count;
	ino_t visited[MAX_NAMESPACES]; /* the last is the one that we are in */
};

static bool wanted(const struct rw_process_filter *filter, pid_t pid)
{
	for (size_t i = 0; i < filter->pid_count; i++) {
		if (filter->pids[i] == pid)
			return true;
	}
	return !filter->pid_count;
}

static bool looks_like_counters(const struct shmid_ds *status)
{
	return status->shm_segsz % RW_COUNTERS_SIZE_UNIT == RW_COUNTERS_SIZE_MARK &&
	       status->shm_perm.mode & SHM_DEST;
}

/* Another reader may hold the segment for a moment after its owner has gone. */
static bool has_ended(pid_t pid)
{
	return pid > 0 && kill(pid, 0) && errno == ESRCH;
}

static int append(struct rw_snapshot *snapshot, struct rw_watched_process *process)
{
	struct rw_watched_process *grown =
		reallocarray(snapshot->processes, snapshot->count + 1, sizeof(*grown));

	if (!grown) {
		rw_watched_process_free(process);
		return -ENOMEM;
	}
	snapshot->processes = grown;
	grown[snapshot->count++] = *process;
	return 0;
}

static int read_segment(struct search *search, int id, const struct shmid_ds *status)
{
	struct rw_watched_process process = {
		.ipc_namespace = search->visited[search->visited_count - 1],
		.segment = id,
		.pid = status->shm_cpid,
		.uid = status->shm_perm.cuid,
	};
	const void *memory = shmat(id, NULL, SHM_RDONLY);
	int err;

	if (memory == (void *)-1) {
		search->snapshot->forbidden += errno == EACCES;
		return 0;
	}
	err = rw_watched_process_copy(memory, status->shm_segsz, &process);
	shmdt(memory);
	if (err == -EPROTO) {
		search->snapshot->unknown_format += process.header.magic == RW_COUNTERS_MAGIC;
		return 0;
	}
	return err ? err : append(search->snapshot, &process);
}

/* A line starts: key, id, mode, size, cpid, lpid, nattch, uid, gid, cuid. The heading gives zeros.
 */
static int parse_segment(char *line, struct shmid_ds *status)
{
	unsigned long long columns[10];

	for (size_t i = 0; i < RW_ARRAY_SIZE(columns); i++)
		columns[i] = strtoull(line, &line, i == 2 ? 8 : 10);
	*status = (struct shmid_ds){
		.shm_perm = { .mode = (unsigned short)columns[2], .cuid = (uid_t)columns[9] },
		.shm_segsz = columns[3],
		.shm_cpid = (pid_t)columns[4],
	};
	return (int)columns[1];
}

/* The list holds every segment of the namespace that we are in, whoever may read it. */
static int read_namespace(struct search *search)
{
	FILE *list = fopen("/proc/sysvipc/shm", "re");
	char line[512];
	int err = 0;

	if (!list)
		return errno == ENOENT ? 0 : -errno;
	while (!err && fgets(line, sizeof(line), list)) {
		struct shmid_ds status;
		int id = parse_segment(line, &status);

		if (looks_like_counters(&status) && wanted(search->filter, status.shm_cpid) &&
		    !has_ended(status.shm_cpid))
			err = read_segment(search, id, &status);
	}
	fclose(list);
	return err;
}

static bool first_visit(struct search *search, int namespace)
{
	struct stat status;

	if (fstat(namespace, &status) || search->visited_count == MAX_NAMESPACES)
		return false;
	for (size_t i = 0; i < search->visited_count; i++) {
		if (search->visited[i] == status.st_ino)
			return false;
	}
	search->visited[search->visited_count++] = status.st_ino;
	return true;
}

static int read_namespace_of(struct search *search, pid_t pid)
{
	char path[64];
	int namespace, err = 0;

	snprintf(path, sizeof(path), "/proc/%d/ns/ipc", pid);
	namespace = open(path, O_RDONLY | O_CLOEXEC);
	if (namespace < 0)
		return 0;
	if (first_visit(search, namespace) && !setns(namespace, CLONE_NEWIPC))
		err = read_namespace(search);
	close(namespace);
	return err;
}

static int read_other_namespaces(struct search *search)
{
	DIR *all = opendir("/proc");
	const struct dirent *entry;
	int err = 0, pid;

	if (!all)
		return 0;
	while (!err && (entry = readdir(all))) {
		if (!rw_parse_int(entry->d_name, 1, INT_MAX, &pid) && wanted(search->filter, pid))
			err = read_namespace_of(search, pid);
	}
	closedir(all);
	return err;
}

static int read_all(struct search *search)
{
	int home = open("/proc/self/ns/ipc", O_RDONLY | O_CLOEXEC);
	int err;

	if (home < 0 || !first_visit(search, home))
		search->visited_count = 1;
	err = read_namespace(search);

	/* Entering our own namespace shows that we may enter any, and come back. */
	if (!err && home >= 0 && !setns(home, CLONE_NEWIPC)) {
		err = read_other_namespaces(search);
		if (setns(home, CLONE_NEWIPC) && !err)
			err = -errno;
	}
	if (home >= 0)
		close(home);
	return err;
}

static int by_host_and_pid(const void *left, const void *right)
{
	const struct rw_watched_process *a = left, *b = right;
	int order = strverscmp(a->header.host, b->header.host);

	return order ? order : (a->pid > b->pid) - (a->pid < b->pid);
}

int rw_snapshot_take(const struct rw_process_filter *filter, struct rw_snapshot *snapshot)
{
	struct search search = { .filter = filter, .snapshot = snapshot };
	int err;

	memset(snapshot, 0, sizeof(*snapshot));
	err = read_all(&search);
	if (err)
		rw_snapshot_free(snapshot);
	else if (snapshot->count)
		qsort(snapshot->processes, snapshot->count, sizeof(*snapshot->processes),
		      by_host_and_pid);
	return err;
}

void rw_snapshot_free(struct rw_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++)
		rw_watched_process_free(&snapshot->processes[i]);
	free(snapshot->processes);
	memset(snapshot, 0, sizeof(*snapshot));
}

const struct rw_watched_process *rw_snapshot_find(const struct rw_snapshot *snapshot,
						  const struct rw_watched_process *process)
{
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct rw_watched_process *other = &snapshot->processes[i];

		if (other->ipc_namespace == process->ipc_namespace &&
		    other->segment == process->segment && other->pid == process->pid)
			return other;
	}
	return NULL;
}
