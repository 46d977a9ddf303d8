#include "determinism/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "determinism/image.h"
#include "determinism/process.h"

#define FIRST_FD 100000
#define MAX_FILES 256
#define MAX_WATCHES 64

struct counter {
	struct file file;
	uint64_t value;
};

struct epoll {
	struct file file;
	size_t count;
	struct watch {
		int fd;
		struct epoll_event event;
		bool maybe_ready; /* of a real descriptor: worth a system call */
	} watches[MAX_WATCHES];
};

static struct file *files[MAX_FILES];
static struct process *real_owners[MAX_FILES];

bool descriptor_refused(void)
{
	if (!task_process()->descriptors_refused)
		return false;
	process_refuse("a descriptor", EMFILE);
	return true;
}

int file_open(struct file *file)
{
	int index = 0;

	while (files[index])
		if (++index == MAX_FILES)
			world_fail("more than %d descriptors", MAX_FILES);
	files[index] = file;
	file->process = task_process();
	file->process->descriptors++;
	return FIRST_FD + index;
}

struct file *file_of(int fd)
{
	struct file *file = fd >= FIRST_FD ? files[fd - FIRST_FD] : NULL;

	if (!file || file->process != task_process())
		world_fail("descriptor %d is used, but not open", fd);
	return file;
}

void file_changed(const struct file *file)
{
	if (file->epoll)
		task_wake(file->epoll, true);
}

static void close_at(int index)
{
	struct file *file = files[index];

	files[index] = NULL;
	file->process->descriptors--;
	file->epoll = NULL;
	if (file->close)
		file->close(file);
}

int real_file_opened(int fd)
{
	if (fd < 0 || fd >= MAX_FILES)
		world_fail("no real descriptor to be had");
	real_owners[fd] = task_process();
	real_owners[fd]->descriptors++;
	return fd;
}

int real_file_close(int fd)
{
	if (fd < 0 || fd >= MAX_FILES || !real_owners[fd])
		world_fail("descriptor %d is closed, but not open", fd);
	real_owners[fd]->descriptors--;
	real_owners[fd] = NULL;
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
	close_at(fd - FIRST_FD);
	return 0;
}

void files_close_all(const struct process *process)
{
	for (int index = 0; index < MAX_FILES; index++) {
		if (files[index] && files[index]->process == process)
			close_at(index);
		if (real_owners[index] == process)
			real_file_close(index);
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
	return file_open(world_alloc(sizeof(struct epoll)));
}

static struct watch *find_watch(struct epoll *epoll, int fd)
{
	for (size_t i = 0; i < epoll->count; i++)
		if (epoll->watches[i].fd == fd)
			return &epoll->watches[i];
	return NULL;
}

static int fake_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
	struct epoll *epoll = (struct epoll *)file_of(epoll_fd);
	struct watch *watch = find_watch(epoll, fd);

	if (!watch != (operation == EPOLL_CTL_ADD)) {
		errno = watch ? EEXIST : ENOENT;
		return -1;
	}
	if (epoll->count == MAX_WATCHES)
		world_fail("more than %d descriptors are watched", MAX_WATCHES);
	if (fd >= FIRST_FD)
		file_of(fd)->epoll = operation == EPOLL_CTL_DEL ? NULL : epoll;
	if (operation == EPOLL_CTL_DEL) {
		*watch = epoll->watches[--epoll->count];
	} else {
		*(watch ? watch : &epoll->watches[epoll->count++]) =
			(struct watch){ fd, *event, true };
		task_wake(epoll, true);
	}
	return 0;
}

void real_file_changed(void *unused, int fd)
{
	for (int index = 0; index < MAX_FILES; index++) {
		bool is_epoll = files[index] && !files[index]->ready;
		struct watch *watch =
			is_epoll ? find_watch((struct epoll *)files[index], fd) : NULL;

		if (watch) {
			watch->maybe_ready = true;
			task_wake(files[index], true);
		}
	}
}

static uint32_t events_of(struct watch *watch)
{
	struct pollfd real = { .fd = watch->fd, .events = POLLIN };

	if (watch->fd >= FIRST_FD) {
		struct file *file = file_of(watch->fd);

		return file->ready(file) & (watch->event.events | EPOLLERR | EPOLLHUP);
	}
	watch->maybe_ready = watch->maybe_ready && poll(&real, 1, 0) > 0;
	return watch->maybe_ready ? EPOLLIN : 0;
}

static int collect(struct epoll *epoll, struct epoll_event *events, int most)
{
	size_t first = draw() % MAX_WATCHES;
	int count = 0;

	for (size_t i = 0; i < epoll->count && count < most; i++) {
		struct watch *watch = &epoll->watches[(first + i) % epoll->count];

		events[count] = (struct epoll_event){ events_of(watch), watch->event.data };
		count += events[count].events != 0;
	}
	return count;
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
