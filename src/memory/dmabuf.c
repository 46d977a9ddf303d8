#include "memory/dmabuf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/fork.h"
#include "base/mutex.h"

/* Held while a descriptor is opened or closed, so that a fork sees each on the list. */
static struct rw_mutex lock = RW_MUTEX_INIT;
static struct rw_list kept RW_GUARDED_BY(lock) = RW_LIST_INIT(kept); /* the oldest first */
static rlim_t kept_count RW_GUARDED_BY(lock);

static RW_REQUIRES(lock) void give_up(struct rw_dmabuf *dmabuf)
{
	close(dmabuf->fd);
	dmabuf->kept = false;
	rw_list_remove(&dmabuf->node);
	kept_count--;
}

/* The oldest stay longest: they are NCCL's own buffers, which every operation uses. */
static RW_REQUIRES(lock) bool give_up_newest(void)
{
	for (struct rw_list *node = kept.prev; node != &kept; node = node->prev) {
		struct rw_dmabuf *dmabuf = rw_container_of(node, struct rw_dmabuf, node);

		if (!dmabuf->pins) {
			give_up(dmabuf);
			return true;
		}
	}
	return false;
}

bool rw_dmabuf_keep(struct rw_dmabuf *dmabuf, int fd)
{
	struct rlimit limit;
	rlim_t quarter;
	bool spared;
	int copy;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return false;
	quarter = limit.rlim_cur / 4;

	rw_mutex_lock(&lock);
	while (kept_count > quarter && give_up_newest())
		; /* the limit was lowered */
	copy = kept_count < quarter ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	/* A new descriptor gets the lowest free number, so all below it are in use. */
	spared = copy >= 0 && (rlim_t)copy < limit.rlim_cur - quarter;
	if (spared) {
		*dmabuf = (struct rw_dmabuf){ .kept = true, .fd = copy };
		rw_list_append(&kept, &dmabuf->node);
		kept_count++;
	} else if (copy >= 0) {
		close(copy);
	}
	rw_mutex_unlock(&lock);
	return spared;
}

void rw_dmabuf_drop(struct rw_dmabuf *dmabuf)
{
	rw_mutex_lock(&lock);
	if (dmabuf->kept)
		give_up(dmabuf);
	rw_mutex_unlock(&lock);
}

int rw_dmabuf_pin(struct rw_dmabuf *dmabuf)
{
	int fd;

	rw_mutex_lock(&lock);
	fd = dmabuf->kept ? dmabuf->fd : -1;
	dmabuf->pins += dmabuf->kept;
	rw_mutex_unlock(&lock);
	return fd;
}

void rw_dmabuf_unpin(struct rw_dmabuf *dmabuf)
{
	rw_mutex_lock(&lock);
	dmabuf->pins--;
	rw_mutex_unlock(&lock);
}

bool rw_dmabufs_make_room(int error)
{
	int before = errno;
	bool made;

	if (error != EMFILE)
		return false;
	rw_mutex_lock(&lock);
	made = give_up_newest();
	rw_mutex_unlock(&lock);
	errno = before;
	return made;
}

static RW_ACQUIRES(lock) void before_fork(void)
{
	rw_mutex_lock(&lock);
}

static RW_RELEASES(lock) void after_fork_in_parent(void)
{
	rw_mutex_unlock(&lock);
}

/* A descriptor would keep the GPU's memory allocated for as long as the child lives. */
static RW_RELEASES(lock) void after_fork_in_child(void)
{
	while (!rw_list_empty(&kept))
		give_up(rw_container_of(kept.next, struct rw_dmabuf, node));
	rw_mutex_unlock(&lock);
}

static RW_WATCHES_FORKS(RW_FORK_DMABUFS) void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
