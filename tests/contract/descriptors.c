/* What the plugin's hold on dma-bufs leaves to the application. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contract/contract.h"

#define LIMIT 1024
#define BUFFERS 1100
#define BUFFER_BYTES (64 * RW_KIB)
#define HOSTS                                                                          \
	.hosts = "host h count=2 peermem=no\nnic rdma0 dmabuf=yes pcie_switch=0\ngpu " \
		 "pcie_switch=0\n",                                                    \
	.connectx = "CONNECTX_NICS=1 CONNECTX_GPU=dmabuf"

static void limit_descriptors(void)
{
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = LIMIT;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

static struct buffer *register_buffers(struct side *side, int count)
{
	struct buffer *buffers = test_alloc((size_t)count * sizeof(*buffers));

	for (int i = 0; i < count; i++)
		buffers[i] = buffer_new(side, GPU_DMABUF, BUFFER_BYTES);
	return buffers;
}

static void free_buffers(struct side *side, struct buffer *buffers, int count)
{
	while (count)
		buffer_free(side, &buffers[--count]);
	free(buffers);
}

/* Takes every descriptor that is left. */
static int hoard(int fds[LIMIT])
{
	int count = 0;

	while ((fds[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	assert_int_equal(errno, EMFILE);
	return count;
}

static void release(const int *fds, int count)
{
	while (count)
		close(fds[--count]);
}

static int free_descriptors(void)
{
	int fds[LIMIT], count = hoard(fds);

	release(fds, count);
	return count;
}

static void dmabufs_leave_the_application_its_descriptors(struct end *end)
{
	struct side side = side_open(end, 0), later;
	struct buffer *buffers, last;
	int before;

	limit_descriptors();
	before = free_descriptors();
	buffers = register_buffers(&side, BUFFERS);
	assert_in_range(before - free_descriptors(), 0, LIMIT / 4);

	last = buffers[BUFFERS - 1];
	side_move(&side, &last, 0, last.size, 1);
	later = side_open(end, 0);
	check_ok(buffer_register(&later, &last));
	side_move(&later, &last, 0, last.size, 2);
	check_ok(rw_net_dereg_mr(later.net, later.comm, last.mr));
	side_close(&later);
	free_buffers(&side, buffers, BUFFERS);
	side_close(&side);
}

static int copies_of(const struct stat *file)
{
	struct stat other;
	int count = 0;

	for (int fd = 0; fd < LIMIT; fd++)
		count += !fstat(fd, &other) && other.st_dev == file->st_dev &&
			 other.st_ino == file->st_ino;
	return count;
}

static void a_forked_child_inherits_no_dmabuf(struct end *end)
{
	struct side side = side_open(end, 0);
	struct buffer buffer = buffer_alloc(end, GPU_DMABUF, 0, BUFFER_BYTES);
	const int fd = end->sim->dmabuf_export(buffer.data, buffer.size);
	struct stat dmabuf;
	pid_t child;
	int status;

	assert_int_equal(fstat(fd, &dmabuf), 0);
	check_ok(rw_net_reg_dmabuf(side.net, side.comm, buffer.data, buffer.size, NCCL_PTR_CUDA, 0,
				   fd, &buffer.mr));
	close(fd);
	assert_int_equal(copies_of(&dmabuf), !trial_of(end)->is_nccl);

	child = fork();
	if (!child)
		_exit(copies_of(&dmabuf));
	assert_int_equal(waitpid(child, &status, 0), child);
	check(!status, "the child ended with status %#x", status);

	side_move(&side, &buffer, 0, buffer.size, 1);
	buffer_free(&side, &buffer);
	side_close(&side);
}

/* Without the kept ones, the process would have had descriptors to spare. */
static void kept_dmabufs_give_way_to_a_new_peer(struct end *end)
{
	struct side loop[2], side;
	struct buffer *buffers;
	int fds[LIMIT], count;

	limit_descriptors();
	check_ok(side_try_loop(end, 0, 0, loop));
	buffers = register_buffers(&loop[0], 16);
	count = hoard(fds);
	side = side_open(end, 0);
	release(fds, count);
	prove(&side);
	side_close(&side);
	free_buffers(&loop[0], buffers, 16);
	side_close(&loop[0]);
	side_close(&loop[1]);
}

const struct contract_case descriptor_cases[] = {
	CONTRACT_CASE(dmabufs_leave_the_application_its_descriptors, HOSTS),
	CONTRACT_CASE(a_forked_child_inherits_no_dmabuf, HOSTS),
	CONTRACT_CASE(kept_dmabufs_give_way_to_a_new_peer, HOSTS,
		      .beyond_nccl = "keeps none, and so has none to give"),
	{ NULL },
};
