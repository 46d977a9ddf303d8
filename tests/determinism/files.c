#include "determinism/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "determinism/image.h"
#include "determinism/process.h"

#define FIRST_FD 100000

struct counter {
	struct file file;
	uint64_t value;
};

struct epoll {
	struct file file;
	struct rw_list candidates; /* watches that have changed, or were ready at the last look */
};

struct watch {
	struct rw_list node;
	struct epoll *epoll;
	int fd;
	struct epoll_event event;
};

static struct table {
	struct file **files;
	int size;
	int taken; /* all below this are */
} tables[MAX_PROCESSES];

static struct real_file {
	struct process *owner; /* NULL for those that the fabric holds */
	struct watch *watch;
} real_files[FIRST_FD];
static int real_end;

bool descriptor_refused(void)
{
	if (!task_process()->descriptors_refused || task_process()->freed_at == world.now)
		return false;
	process_refuse("a descriptor", EMFILE);
	return true;
}

static void grow(struct table *table)
{
	int size = 2 * table->size + 16;
	struct file **files = world_alloc((size_t)size * sizeof(struct file *));

	for (int i = 0; i < table->size; i++)
		files[i] = table->files[i];
	table->files = files;
	table->size = size;
}

int file_open(struct file *file)
{
	struct table *table = &tables[task_process()->index];

	while (table->taken < table->size && table->files[table->taken])
		table->taken++;
	if (table->taken == table->size)
		grow(table);
	table->files[table->taken] = file;
	file->process = task_process();
	file->process->descriptors++;
	return FIRST_FD + table->taken;
}

struct file *file_of(int fd)
{
	const struct table *table = &tables[task_process()->index];

	if (fd < FIRST_FD || fd - FIRST_FD >= table->size || !table->files[fd - FIRST_FD])
		world_fail("descriptor %d is used, but not open", fd);
	return table->files[fd - FIRST_FD];
}

static void look_again(struct watch *watch)
{
	if (!watch)
		return;
	if (rw_list_empty(&watch->node))
		rw_list_append(&watch->epoll->candidates, &watch->node);
	task_wake(watch->epoll, true);
}

void file_changed(const struct file *file)
{
	look_again(file->watch);
}

static void close_at(struct table *table, int index)
{
	struct file *file = table->files[index];

	table->files[index] = NULL;
	table->taken = RW_MIN(table->taken, index);
	file->process->descriptors--;
	file->process->freed_at = world.now;
	if (file->watch)
		file->watch->fd = -1; /* the next wait fails the run */
	file_changed(file);
	file->watch = NULL;
	if (file->close)
		file->close(file);
}

static struct real_file *real_file_of(int fd)
{
	if (fd < 0 || fd >= FIRST_FD)
		world_fail("no real descriptor to be had");
	real_end = RW_MAX(real_end, fd + 1);
	return &real_files[fd];
}

void real_file_changed(void *unused, int fd)
{
	look_again(real_file_of(fd)->watch);
}

int real_file_opened(int fd)
{
	real_file_of(fd)->owner = task_process();
	task_process()->descriptors++;
	return fd;
}

int real_file_close(int fd)
{
	if (fd < 0 || fd >= real_end || !real_files[fd].owner)
		world_fail("descriptor %d is closed, but not open", fd);
	real_files[fd].owner->descriptors--;
	real_files[fd].owner = NULL;
	return close(fd);
}

static int fake_fcntl(int fd, int command, int argument)
{
	if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)
		return fcntl(fd, command, argument);
	return descriptor_refused() ? -1 : real_file_opened(fcntl(fd, command, argument));
}

static int fake_close(int fd)
{
	if (fd < FIRST_FD)
		return real_file_close(fd);
	file_of(fd);
	close_at(&tables[task_process()->index], fd - FIRST_FD);
	return 0;
}

void files_close_all(const struct process *process)
{
	struct table *table = &tables[process->index];

	for (int index = 0; index < table->size; index++)
		if (table->files[index])
			close_at(table, index);
	*table = (struct table){ 0 };
	for (int fd = 0; fd < real_end; fd++) {
		struct real_file *real = &real_files[fd];

		if (real->watch && real->watch->epoll->file.process == process)
			real->watch = NULL;
		if (real->owner == process)
			real_file_close(fd);
	}
}

static uint32_t counter_ready(struct file *file)
{
	return ((struct counter *)file)->value ? EPOLLIN : 0;
}

static int fake_eventfd(unsigned value, int flags)
{
	struct counter *counter = world_alloc(sizeof(*counter));

	*counter = (struct counter){ .file.ready = counter_ready, .value = value };
	return file_open(&counter->file);
}

static int fake_eventfd_write(int fd, uint64_t value)
{
	task_maybe_preempt();
	((struct counter *)file_of(fd))->value += value;
	file_changed(file_of(fd));
	return 0;
}

static int fake_eventfd_read(int fd, uint64_t *value)
{
	struct counter *counter = (struct counter *)file_of(fd);

	*value = counter->value;
	counter->value = 0;
	errno = EAGAIN;
	return *value ? 0 : -1;
}

static int fake_epoll_create1(int flags)
{
	struct epoll *epoll = world_alloc(sizeof(*epoll));

	rw_list_init(&epoll->candidates);
	return file_open(&epoll->file);
}

static int fake_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
	struct epoll *epoll = (struct epoll *)file_of(epoll_fd);
	struct watch **place = fd >= FIRST_FD ? &file_of(fd)->watch : &real_file_of(fd)->watch;
	struct watch *watch = *place && (*place)->epoll == epoll ? *place : NULL;

	if (!watch != (operation == EPOLL_CTL_ADD)) {
		errno = watch ? EEXIST : ENOENT;
		return -1;
	}
	if (!watch) {
		*place = watch = world_alloc(sizeof(*watch));
		*watch = (struct watch){ RW_LIST_INIT(watch->node), epoll, fd };
	}
	if (operation == EPOLL_CTL_DEL) {
		rw_list_remove(&watch->node);
		*place = NULL;
	} else {
		watch->event = *event;
		look_again(watch);
	}
	return 0;
}

static uint32_t events_of(const struct watch *watch)
{
	struct pollfd real = { .fd = watch->fd, .events = POLLIN };

	if (watch->fd < 0)
		world_fail("a descriptor was closed while it was watched");
	if (watch->fd >= FIRST_FD) {
		struct file *file = file_of(watch->fd);

		return file->ready(file) & (watch->event.events | EPOLLERR | EPOLLHUP);
	}
	return poll(&real, 1, 0) > 0 ? EPOLLIN : 0;
}

/* A random choice of those that are ready, in a random order. */
static int collect(struct epoll *epoll, struct epoll_event *events, int most)
{
	int ready = 0;

	rw_list_for_each_safe(node, &epoll->candidates) {
		struct watch *watch = rw_container_of(node, struct watch, node);
		struct epoll_event event = { events_of(watch), watch->event.data };
		int place;

		if (!event.events) {
			rw_list_remove(node);
			continue;
		}
		place = ready ? (int)draw_between(0, ready) : 0;
		if (place < ready && ready < most)
			events[ready] = events[place];
		if (place < most)
			events[place] = event;
		ready++;
	}
	return RW_MIN(ready, most);
}

static int fake_epoll_wait(int epoll_fd, struct epoll_event *events, int most, int timeout_ms)
{
	struct epoll *epoll = (struct epoll *)file_of(epoll_fd);
	uint64_t until = timeout_ms < 0 ? FOREVER : world.now + (uint64_t)timeout_ms * RW_MSEC;
	int count;

	task_sleep(RW_USEC); /* a loop that never waits must still let others run */
	while (!(count = collect(epoll, events, most)) && world.now < until)
		task_wait(epoll, until);
	task_process()->wakeups++;
	return count;
}

const struct fake file_fakes[] = {
	FAKE(close),         FAKE(fcntl),        FAKE(eventfd),
	FAKE(eventfd_write), FAKE(eventfd_read), FAKE(epoll_create1),
	FAKE(epoll_ctl),     FAKE(epoll_wait),   { NULL },
};
