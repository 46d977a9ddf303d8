#include "faults/ration.h"

#include <errno.h>
#include <ifaddrs.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "support/redirect.h"

static _Atomic uint64_t requests, first_refused, last_refused, refused;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static atomic_int held;

static bool refuse(int err)
{
	const uint64_t number = ++requests;

	if (number < first_refused || number > (err == ENOMEM ? last_refused : first_refused))
		return false;
	refused++;
	errno = err;
	return true;
}

/* Blocks are kept inverted, so that the leak checker does not take them to be in use. */
static void *disguise(const void *block)
{
	return (void *)~(uintptr_t)block;
}

static int compare(const void *a, const void *b)
{
	return (a > b) - (a < b);
}

static void *keep(void *block)
{
	pthread_mutex_lock(&lock);
	if (block && tsearch(disguise(block), &blocks, compare))
		held++;
	pthread_mutex_unlock(&lock);
	return block;
}

/* The plugin also frees what libc allocated for it. */
static void forget(void *block)
{
	pthread_mutex_lock(&lock);
	held -= tdelete(disguise(block), &blocks, compare) != NULL;
	pthread_mutex_unlock(&lock);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot see through the disguise
static void *rationed_malloc(size_t size)
{
	return refuse(ENOMEM) ? NULL : keep(malloc(size));
}

static void *rationed_calloc(size_t count, size_t size)
{
	return refuse(ENOMEM) ? NULL : keep(calloc(count, size));
}

static void *rationed_realloc(void *block, size_t size)
{
	if (refuse(ENOMEM))
		return NULL;
	forget(block);
	return keep(realloc(block, size));
}

static void *rationed_reallocarray(void *block, size_t count, size_t size)
{
	return rationed_realloc(block, count * size);
}

static void *rationed_aligned_alloc(size_t alignment, size_t size)
{
	return refuse(ENOMEM) ? NULL : keep(aligned_alloc(alignment, size));
}

static int rationed_posix_memalign(void **block, size_t alignment, size_t size)
{
	const int err = refuse(ENOMEM) ? ENOMEM : posix_memalign(block, alignment, size);

	if (!err)
		keep(*block);
	return err;
}

static char *rationed_strdup(const char *text)
{
	return refuse(ENOMEM) ? NULL : keep(strdup(text));
}

static void rationed_free(void *block)
{
	forget(block);
	free(block);
}

static void *rationed_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *mapping = refuse(ENOMEM) ? MAP_FAILED : mmap(at, size, protection, flags, fd, offset);

	return mapping == MAP_FAILED ? mapping : keep(mapping);
}

static int rationed_munmap(void *at, size_t size)
{
	forget(at);
	return munmap(at, size);
}

static int rationed_pthread_create(pthread_t *thread, const pthread_attr_t *attr,
				   void *(*fn)(void *), void *arg)
{
	return refuse(EAGAIN) ? EAGAIN : pthread_create(thread, attr, fn, arg);
}

static int rationed_socket(int family, int type, int protocol)
{
	return refuse(EMFILE) ? -1 : socket(family, type, protocol);
}

static int rationed_accept4(int fd, struct sockaddr *address, socklen_t *length, int flags)
{
	return refuse(EMFILE) ? -1 : accept4(fd, address, length, flags);
}

static int rationed_eventfd(unsigned count, int flags)
{
	return refuse(EMFILE) ? -1 : eventfd(count, flags);
}

static int rationed_epoll_create1(int flags)
{
	return refuse(EMFILE) ? -1 : epoll_create1(flags);
}

static int rationed_epoll_ctl(int epoll, int op, int fd, struct epoll_event *event)
{
	return op == EPOLL_CTL_ADD && refuse(ENOMEM) ? -1 : epoll_ctl(epoll, op, fd, event);
}

static int rationed_getifaddrs(struct ifaddrs **all)
{
	return refuse(ENOMEM) ? -1 : getifaddrs(all);
}

static char *rationed_realpath(const char *path, char *resolved)
{
	return !resolved && refuse(ENOMEM) ? NULL : realpath(path, resolved);
}

static int rationed_asprintf(char **text, const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = refuse(ENOMEM) ? -1 : vasprintf(text, format, args);
	va_end(args);
	if (length >= 0)
		keep(*text);
	return length;
}

// NOLINTEND(clang-analyzer-unix.Malloc)

#define RATION(function) redirect(end, #function, rationed_##function)

void ration_install(struct end *end)
{
	assert_true(RATION(calloc) && RATION(free) && RATION(pthread_create) && RATION(socket));
	RATION(malloc);
	RATION(realloc);
	RATION(reallocarray);
	RATION(aligned_alloc);
	RATION(posix_memalign);
	RATION(strdup);
	RATION(asprintf);
	RATION(realpath);
	RATION(mmap);
	RATION(munmap);
	RATION(accept4);
	RATION(eventfd);
	RATION(epoll_create1);
	RATION(epoll_ctl);
	RATION(getifaddrs);
}

void ration_refuse(uint64_t nth, uint64_t times)
{
	last_refused = 0;
	requests = 0;
	first_refused = nth;
	last_refused = nth ? nth + times - 1 : 0;
}

uint64_t ration_refused(void)
{
	return refused;
}

int ration_held(void)
{
	return held;
}
