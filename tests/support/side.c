#include "support/side.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/pattern.h"

/* What NCCL may leave where the plugin has to write. */
#define JUNK 0xa5

/* The largest page that a simulated host has. */
#define PAGE (64 * RW_KIB)

int device_find(struct end *end, const char *name)
{
	int count;

	check_ok(rw_net_devices(&end->net, &count));
	for (int dev = 0; dev < count; dev++) {
		struct nccl_props_v12 props;

		check_ok(rw_net_properties(&end->net, dev, &props));
		if (!strcmp(props.name, name))
			return dev;
	}
	return -1;
}

int device_fuse(struct end *end, int first, int count)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* NCCL holds one too */
	int members[NCCL_MAX_MEMBERS_V12], dev;

	for (int i = 0; i < count; i++)
		members[i] = first + i;
	pthread_mutex_lock(&lock);
	check_ok(rw_net_fuse(&end->net, members, count, &dev));
	pthread_mutex_unlock(&lock);
	return dev;
}

static struct side new_side(struct end *end, int peer, bool sends)
{
	return (struct side){ .end = end, .net = &end->net, .peer = peer, .sends = sends };
}

nccl_result_t side_try_connect(struct end *end, int peer, int dev, struct side *side)
{
	char handle[NCCL_HANDLE_BYTES];
	nccl_result_t result;

	*side = new_side(end, peer, true);
	hear(end, peer, handle, sizeof(handle));
	wait_until((result = rw_net_connect(side->net, dev, handle, &side->comm)) || side->comm);
	check(!result || !side->comm, "connect failed but left a comm");
	return result;
}

nccl_result_t side_try_accept(struct end *end, int peer, int dev, struct side *side)
{
	char handle[NCCL_HANDLE_BYTES];
	nccl_result_t result;
	void *listener;

	*side = new_side(end, peer, false);
	memset(handle, JUNK, sizeof(handle));
	result = rw_net_listen(side->net, dev, handle, &listener);
	if (result)
		return result;
	tell(end, peer, handle, sizeof(handle));
	wait_until((result = rw_net_accept(side->net, listener, &side->comm)) || side->comm);
	check_ok(rw_net_close_listen(side->net, listener));
	return result;
}

struct side side_between(struct end *end, int sender, int receiver, int dev)
{
	struct side side;

	if (end->rank == sender)
		check_ok(side_try_connect(end, receiver, dev, &side));
	else
		check_ok(side_try_accept(end, sender, dev, &side));
	return side;
}

struct side side_open(struct end *end, int dev)
{
	return side_between(end, 0, 1, dev);
}

nccl_result_t side_try_loop(struct end *end, int send_dev, int recv_dev, struct side sides[2])
{
	char handle[NCCL_HANDLE_BYTES];
	nccl_result_t result;
	void *listener;

	sides[0] = new_side(end, end->rank, true);
	sides[1] = new_side(end, end->rank, false);
	result = rw_net_listen(&end->net, recv_dev, handle, &listener);
	if (result)
		return result;
	guarded_while(!result && !(sides[0].comm && sides[1].comm)) {
		if (!sides[0].comm)
			result = rw_net_connect(&end->net, send_dev, handle, &sides[0].comm);
		if (!sides[1].comm && !result)
			result = rw_net_accept(&end->net, listener, &sides[1].comm);
	}
	check_ok(rw_net_close_listen(&end->net, listener));
	return result;
}

void side_close(struct side *side)
{
	if (side->sends)
		check_ok(rw_net_close_send(side->net, side->comm));
	else
		check_ok(rw_net_close_recv(side->net, side->comm));
	side->comm = NULL;
}

struct buffer buffer_alloc(struct end *end, enum memory memory, int gpu, size_t size)
{
	struct buffer buffer = { .size = size, .memory = memory };

	if (memory == HOST_MEMORY) {
		buffer.data = buffer.view = mmap(NULL, size, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		check(buffer.data != MAP_FAILED, "cannot map %zu bytes", size);
	} else {
		buffer.data = end->sim->gpu_alloc(gpu, RW_ROUND_UP(size, PAGE));
		check(buffer.data, "GPU %d has no %zu bytes", gpu, size);
		buffer.view = end->sim->gpu_view(buffer.data);
	}
	return buffer;
}

static nccl_result_t register_dmabuf(struct side *side, struct buffer *buffer, void **mr)
{
	int fd = side->end->sim->dmabuf_export(buffer->data, RW_ROUND_UP(buffer->size, PAGE));
	nccl_result_t result;

	check(fd >= 0, "cannot export a dma-buf: %s", strerror(-fd));
	result = rw_net_reg_dmabuf(side->net, side->comm, buffer->data, buffer->size, NCCL_PTR_CUDA,
				   0, fd, mr);
	close(fd);
	return result;
}

nccl_result_t buffer_register(struct side *side, struct buffer *buffer)
{
	const int type = buffer->memory == GPU_PEERMEM ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
	nccl_result_t result;
	void *mr = NULL;

	if (buffer->memory == GPU_DMABUF)
		result = register_dmabuf(side, buffer, &mr);
	else
		result =
			rw_net_reg_mr(side->net, side->comm, buffer->data, buffer->size, type, &mr);
	check(result || mr, "a registration succeeded with a NULL handle");
	buffer->mr = result ? NULL : mr;
	return result;
}

struct buffer buffer_new(struct side *side, enum memory memory, size_t size)
{
	struct buffer buffer = buffer_alloc(side->end, memory, 0, size);

	check_ok(buffer_register(side, &buffer));
	return buffer;
}

void buffer_free(struct side *side, struct buffer *buffer)
{
	if (buffer->mr)
		check_ok(rw_net_dereg_mr(side->net, side->comm, buffer->mr));
	if (buffer->memory == HOST_MEMORY)
		assert_int_equal(munmap(buffer->data, buffer->size), 0);
	else
		assert_int_equal(side->end->sim->gpu_free(buffer->data), 0);
	*buffer = (struct buffer){ 0 };
}

static bool was_posted(nccl_result_t result, void *const *request)
{
	check_ok(result);
	check(*request != STALE_REQUEST, "the call left *request unwritten");
	return *request;
}

void *side_send(struct side *side, const struct buffer *buffer, size_t offset, size_t size, int tag)
{
	for (struct guard guard = { 0 };; guard_pause(&guard, "isend to give a request")) {
		void *request = STALE_REQUEST;

		if (was_posted(rw_net_isend(side->net, side->comm, buffer->data + offset, size, tag,
					    buffer->mr, &request),
			       &request))
			return request;
	}
}

void *side_recv(struct side *side, const struct buffer *buffer, size_t offset, size_t size, int tag)
{
	for (struct guard guard = { 0 };; guard_pause(&guard, "irecv to give a request")) {
		void *request = STALE_REQUEST, *data = buffer->data + offset, *mr = buffer->mr;

		if (was_posted(rw_net_irecv(side->net, side->comm, 1, &data, &size, &tag, &mr,
					    &request),
			       &request))
			return request;
	}
}

bool side_is_done(struct side *side, void *request, int *sizes)
{
	int done = JUNK;

	check_ok(rw_net_test(side->net, request, &done, sizes));
	check(done != JUNK, "test left *done unwritten");
	return done;
}

void side_finish(struct side *side, void *request, int *sizes)
{
	wait_until(side_is_done(side, request, sizes));
}

nccl_result_t side_try_finish(struct side *side, void *request, int *sizes)
{
	nccl_result_t result;
	int done = 0;

	wait_until((result = rw_net_test(side->net, request, &done, sizes)) || done);
	return result;
}

void side_flush(struct side *side, const struct buffer *buffer, size_t offset, int size)
{
	void *request = NULL, *data = buffer->data + offset, *mr = buffer->mr;

	if (buffer->memory == HOST_MEMORY || !size)
		return;
	check_ok(rw_net_iflush(side->net, side->comm, 1, &data, &size, &mr, &request));
	if (request)
		side_finish(side, request, NULL);
}

void side_move(struct side *side, const struct buffer *buffer, size_t offset, size_t size,
	       uint64_t key)
{
	int moved = -1;

	if (side->sends) {
		pattern_fill(buffer->view + offset, size, key);
		side_finish(side, side_send(side, buffer, offset, size, 0), &moved);
	} else {
		side_finish(side, side_recv(side, buffer, offset, size, 0), &moved);
		side_flush(side, buffer, offset, moved);
		pattern_check(buffer->view + offset, size, key);
	}
	check(moved == (int)size, "wrong size: %d bytes, not %zu", moved, size);
}
