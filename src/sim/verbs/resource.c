/* The life of a verbs object on the driver's side, and the memory of its queues. */
#include <string.h>
#include <sys/mman.h>

#include "sim/verbs/driver.h"

#define SMALLEST_CLASS 8
#define PAGE 65536 /* a multiple of any real one */
#define ACK_PATIENCE (10 * SIM_SECOND)

void *sim_fail_with(int err)
{
	errno = err;
	return NULL;
}

static unsigned size_class(size_t size)
{
	unsigned bits = SMALLEST_CLASS;

	while (1ULL << bits < size)
		bits++;
	return bits;
}

/* Blocks come in powers of two and are never joined. Only the pages in use are real. */
static void *arena_take(size_t size)
{
	unsigned bits = size_class(size);
	uint64_t start;
	void *block;

	if (bits >= SIM_ARENA_CLASSES)
		return NULL;
	block = sim_session.free_blocks[bits];
	if (block) {
		sim_session.free_blocks[bits] = *(void **)block;
		return block;
	}
	start = sim_round_up(sim_session.arena_used, 1ULL << bits >= PAGE ? PAGE : 64);
	if (start + (1ULL << bits) > SIM_ARENA_SIZE)
		return NULL;
	sim_session.arena_used = start + (1ULL << bits);
	return sim_session.arena + start;
}

static void arena_give(void *block, size_t size)
{
	unsigned bits = size_class(size);

	if (1ULL << bits >= PAGE)
		madvise(block, 1ULL << bits, MADV_REMOVE);
	*(void **)block = sim_session.free_blocks[bits];
	sim_session.free_blocks[bits] = block;
}

/* Needs the lock. */
static void release(struct sim_resource *resource)
{
	LIST_REMOVE(resource, link);
	if (sim_session.engine)
		free(resource->queue);
	else if (resource->queue)
		arena_give(resource->queue, resource->queue_size);
	sim_unpin(resource->pinned);
	free(resource->owner);
}

void sim_resource_free(struct sim_resource *resource)
{
	sim_lock(&sim_session.lock);
	release(resource);
	sim_unlock(&sim_session.lock);
}

int sim_resource_create(struct sim_resource *resource, struct ibv_context *context, void *owner,
			size_t queue_size, struct sim_request *request, struct sim_reply *reply)
{
	int err = 0;

	resource->context = sim_context_of(context);
	resource->owner = owner;
	resource->queue_size = queue_size;
	if (resource->context->generation != sim_session.generation) {
		sim_unpin(resource->pinned);
		free(owner);
		return EIO;
	}
	sim_lock(&sim_session.lock);
	LIST_INSERT_HEAD(&resource->context->resources, resource, link);
	if (queue_size)
		resource->queue = sim_session.engine ? malloc(queue_size) : arena_take(queue_size);
	sim_unlock(&sim_session.lock);
	if (resource->queue)
		memset(resource->queue, 0, sim_min(queue_size, sizeof(struct sim_work_queues)));
	else if (queue_size)
		err = ENOMEM;
	request->cookie = (uintptr_t)owner;
	request->queue = (uintptr_t)resource->queue - (uintptr_t)sim_session.arena;
	if (!err)
		err = sim_call(resource->context, request, reply);
	if (err)
		sim_resource_free(resource);
	else
		resource->handle = reply->handle;
	return err;
}

/* The real library would wait for ever. */
static void await_acks(struct sim_resource *resource)
{
	for (uint64_t waited = 0; resource->unacked; waited += SIM_MS) {
		if (waited == ACK_PATIENCE) {
			sim_report(resource->context,
				   "an object was destroyed with an asynchronous "
				   "event not acknowledged; that blocks for ever");
			return;
		}
		sim_pass_time(SIM_MS);
	}
}

bool sim_resource_destroy(struct sim_resource *resource, enum sim_op op, enum sim_verb verb,
			  int *err)
{
	struct sim_request request = { .op = op, .handle = resource->handle };
	struct sim_reply reply;

	*err = sim_verb_fails(resource->context, verb);
	if (*err)
		return false;
	*err = sim_call(resource->context, &request, &reply);
	if (reply.handle == SIM_NONE) {
		resource->handle = SIM_NONE;
		await_acks(resource);
	}

	/* After an error the caller may try again, so the memory stays until the context closes. */
	return !*err;
}

/* Needs the lock. */
void sim_context_free(struct sim_verbs_context *context)
{
	for (struct sim_resource *next, *resource = LIST_FIRST(&context->resources); resource;
	     resource = next) {
		next = LIST_NEXT(resource, link);
		release(resource);
	}
	LIST_REMOVE(context, link);
	syscall(SYS_close, context->verbs.context.async_fd);
	free(context);
}
