/* Registration. */
#include <sys/mman.h>

#include "contract/contract.h"

#define POOL (256 * RW_KIB)

/* A part of a buffer, registered by its address as NCCL does for any kind of memory. */
static struct buffer register_part(struct rw_side *side, const struct buffer *whole, size_t offset,
				   size_t size)
{
	struct buffer part = {
		.data = whole->data + offset,
		.view = whole->view + offset,
		.size = size,
		.memory = whole->memory == RW_HOST_MEMORY ? RW_HOST_MEMORY : RW_GPU_PEERMEM,
	};

	rw_ok(rw_buffer_register(side, &part));
	return part;
}

static void deregister(struct rw_side *side, const struct buffer *buffer)
{
	rw_ok(rw_net_dereg_mr(side->net, side->comm, buffer->mr));
}

static void move_whole(struct rw_side *side, const struct buffer *buffer, uint64_t key)
{
	rw_move(side, buffer, 0, buffer->size, key);
}

/* A dma-buf covers whole pages from an aligned address, so parts are for the other kinds. */
static enum rw_memory divisible_memory(const struct rw_end *end)
{
	return rw_bed_memory(end) == RW_GPU_DMABUF ? RW_HOST_MEMORY : rw_bed_memory(end);
}

static void registrations_may_overlap_at_any_alignment(struct rw_end *end)
{
	static const size_t ranges[][2] = {
		{ 4097, 1 },      { 4095, 2 }, { 1, 70001 },    { 60000, 70000 },
		{ 60000, 70000 }, { 0, POOL }, { POOL - 1, 1 }, { 8192, 4096 },
	};
	const size_t count = RW_ARRAY_SIZE(ranges);
	struct rw_side side = rw_bed_open(end);
	struct buffer pool = rw_buffer_alloc(end, divisible_memory(end), 0, POOL);
	struct buffer parts[RW_ARRAY_SIZE(ranges)];

	for (size_t i = 0; i < count; i++)
		parts[i] = register_part(&side, &pool, ranges[i][0], ranges[i][1]);

	/* Each is used after others that cover it have gone. */
	for (size_t i = 0; i < count; i++) {
		const struct buffer *part = &parts[(5 + 3 * i) % count];

		move_whole(&side, part, i);
		deregister(&side, part);
	}
	rw_buffer_free(&side, &pool);
	rw_side_close(&side);
}

static void a_pool_is_registered_once_for_all_connections(struct rw_end *end)
{
	const int dev = rw_bed_device(end);
	struct buffer pool = rw_buffer_alloc(end, rw_bed_memory(end), 0, POOL), uses[4];
	struct rw_side sides[RW_ARRAY_SIZE(uses)];
	uint64_t registrations = 0;

	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++)
		sides[i] = rw_side_open(end, dev);
	rw_prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++) {
		uses[i] = pool;
		rw_ok(rw_buffer_register(&sides[i], &uses[i]));
		if (!i)
			registrations = rw_sim_count(end, NULL).reg_mr;
	}
	assert_int_equal(rw_sim_count(end, NULL).reg_mr, registrations);
	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++) {
		move_whole(&sides[i], &uses[i], i);
		deregister(&sides[i], &uses[i]);
		rw_side_close(&sides[i]);
	}
	rw_buffer_free(&sides[0], &pool);
}

/* NCCL 2.20 to 2.23 hold a user's buffer on a loopback comm, and register parts per operation. */
static void parts_of_a_registered_buffer_cost_no_verb(struct rw_end *end)
{
	const int dev = rw_bed_device(end);
	struct rw_side side = rw_side_open(end, dev), loop[2];
	struct buffer user;

	rw_ok(rw_side_try_loop(end, dev, dev, loop));
	user = rw_buffer_new(&loop[0], RW_HOST_MEMORY, POOL);
	for (size_t i = 0; i < 20; i++) {
		const uint64_t registrations = rw_sim_count(end, NULL).reg_mr;
		const struct buffer part = register_part(&side, &user, i * 9001, 5000 + i);

		assert_int_equal(rw_sim_count(end, NULL).reg_mr, registrations);
		move_whole(&side, &part, i);
		deregister(&side, &part);
	}
	rw_buffer_free(&loop[0], &user);
	rw_side_close(&loop[0]);
	rw_side_close(&loop[1]);
	rw_side_close(&side);
}

/* A registration pins pages, so one that was kept would reach the old memory. */
static void new_memory_at_an_old_address_is_registered_afresh(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);
	struct buffer buffer = rw_buffer_new(&side, rw_bed_memory(end), POOL);

	for (uint64_t round = 0; round < 3; round++) {
		move_whole(&side, &buffer, round);
		if (buffer.memory == RW_HOST_MEMORY) {
			deregister(&side, &buffer);
			assert_ptr_equal(mmap(buffer.data, POOL, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
					 buffer.data);
			rw_ok(rw_buffer_register(&side, &buffer));
		} else {
			rw_buffer_free(&side, &buffer);
			buffer = rw_buffer_new(&side, rw_bed_memory(end), POOL);
		}
	}
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
}

/* NCCL then copies a user's data through its own buffers. */
static void a_refused_registration_leaves_the_connection_usable(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);
	void *unmapped = (void *)4096, *mr;

	assert_true(rw_net_reg_mr(side.net, side.comm, unmapped, 4096, NCCL_PTR_HOST, &mr));
	rw_prove(&side);
	rw_side_close(&side);
}

static void an_empty_message_needs_no_registration(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);

	rw_move(&side, &(struct buffer){ .data = (char *)&side, .view = (char *)&side }, 0, 0, 0);
	rw_prove(&side);
	rw_side_close(&side);
}

/* The CPU faults on it, so an inline send would crash. */
static void gpu_memory_passed_as_host_memory_is_not_touched(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);

	rw_exchange(&side, &(struct rw_traffic){ .slot = 256, .memory = RW_GPU_AS_HOST }, 50);
	rw_side_close(&side);
}

const struct rw_case rw_memory_cases[] = {
	RW_CASE(registrations_may_overlap_at_any_alignment, RW_MOVES_DATA),
	RW_CASE(a_pool_is_registered_once_for_all_connections,
		RW_MOVES_DATA | RW_NEEDS_SIM | RW_PROCESSES),
	RW_CASE(parts_of_a_registered_buffer_cost_no_verb, RW_NEEDS_SIM),
	RW_CASE(new_memory_at_an_old_address_is_registered_afresh, RW_MOVES_DATA),
	RW_CASE(a_refused_registration_leaves_the_connection_usable, RW_MAY_WARN),
	RW_CASE(an_empty_message_needs_no_registration, .beyond_nccl = "crashes on a NULL handle"),
	RW_CASE(gpu_memory_passed_as_host_memory_is_not_touched, RW_NEEDS_GPU | RW_MAY_WARN),
	{ NULL },
};
