/* Registration. */
#include <sys/mman.h>

#include "contract/contract.h"

#define POOL (256 * RW_KIB)

/* A part of a buffer, registered by its address as NCCL does for any kind of memory. */
static struct buffer register_part(struct side *side, const struct buffer *whole, size_t offset,
				   size_t size)
{
	struct buffer part = {
		.data = whole->data + offset,
		.view = whole->view + offset,
		.size = size,
		.memory = whole->memory == HOST_MEMORY ? HOST_MEMORY : GPU_PEERMEM,
	};

	check_ok(buffer_register(side, &part));
	return part;
}

static void deregister(struct side *side, const struct buffer *buffer)
{
	check_ok(rw_net_dereg_mr(side->net, side->comm, buffer->mr));
}

static void move_whole(struct side *side, const struct buffer *buffer, uint64_t key)
{
	side_move(side, buffer, 0, buffer->size, key);
}

/* A dma-buf covers whole pages from an aligned address, so parts are for the other kinds. */
static enum memory divisible_memory(const struct end *end)
{
	return bed_memory(end) == GPU_DMABUF ? HOST_MEMORY : bed_memory(end);
}

static void registrations_may_overlap_at_any_alignment(struct end *end)
{
	static const size_t ranges[][2] = {
		{ 4097, 1 },      { 4095, 2 }, { 1, 70001 },    { 60000, 70000 },
		{ 60000, 70000 }, { 0, POOL }, { POOL - 1, 1 }, { 8192, 4096 },
	};
	const size_t count = RW_ARRAY_SIZE(ranges);
	struct side side = bed_open(end);
	struct buffer pool = buffer_alloc(end, divisible_memory(end), 0, POOL);
	struct buffer parts[RW_ARRAY_SIZE(ranges)];

	for (size_t i = 0; i < count; i++)
		parts[i] = register_part(&side, &pool, ranges[i][0], ranges[i][1]);

	/* Each is used after others that cover it have gone. */
	for (size_t i = 0; i < count; i++) {
		const struct buffer *part = &parts[(5 + 3 * i) % count];

		move_whole(&side, part, i);
		deregister(&side, part);
	}
	buffer_free(&side, &pool);
	side_close(&side);
}

static void a_pool_is_registered_once_for_all_connections(struct end *end)
{
	const int dev = bed_device(end);
	struct buffer pool = buffer_alloc(end, bed_memory(end), 0, POOL), uses[4];
	struct side sides[RW_ARRAY_SIZE(uses)];
	uint64_t registrations = 0;

	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++)
		sides[i] = side_open(end, dev);
	prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++) {
		uses[i] = pool;
		check_ok(buffer_register(&sides[i], &uses[i]));
		if (!i)
			registrations = sim_count(end, NULL).reg_mr;
	}
	assert_int_equal(sim_count(end, NULL).reg_mr, registrations);
	for (size_t i = 0; i < RW_ARRAY_SIZE(uses); i++) {
		move_whole(&sides[i], &uses[i], i);
		deregister(&sides[i], &uses[i]);
		side_close(&sides[i]);
	}
	buffer_free(&sides[0], &pool);
}

/* NCCL 2.20 to 2.23 hold a user's buffer on a loopback comm, and register parts per operation. */
static void parts_of_a_registered_buffer_cost_no_verb(struct end *end)
{
	const int dev = bed_device(end);
	struct side side = side_open(end, dev), loop[2];
	struct buffer user;

	check_ok(side_try_loop(end, dev, dev, loop));
	user = buffer_new(&loop[0], HOST_MEMORY, POOL);
	for (size_t i = 0; i < 20; i++) {
		const uint64_t registrations = sim_count(end, NULL).reg_mr;
		const struct buffer part = register_part(&side, &user, i * 9001, 5000 + i);

		assert_int_equal(sim_count(end, NULL).reg_mr, registrations);
		move_whole(&side, &part, i);
		deregister(&side, &part);
	}
	buffer_free(&loop[0], &user);
	side_close(&loop[0]);
	side_close(&loop[1]);
	side_close(&side);
}

/* A registration pins pages, so one that was kept would reach the old memory. */
static void new_memory_at_an_old_address_is_registered_afresh(struct end *end)
{
	struct side side = bed_open(end);
	struct buffer buffer = buffer_new(&side, bed_memory(end), POOL);

	for (uint64_t round = 0; round < 3; round++) {
		move_whole(&side, &buffer, round);
		if (buffer.memory == HOST_MEMORY) {
			deregister(&side, &buffer);
			assert_ptr_equal(mmap(buffer.data, POOL, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
					 buffer.data);
			check_ok(buffer_register(&side, &buffer));
		} else {
			buffer_free(&side, &buffer);
			buffer = buffer_new(&side, bed_memory(end), POOL);
		}
	}
	buffer_free(&side, &buffer);
	side_close(&side);
}

/* NCCL then copies a user's data through its own buffers. */
static void a_refused_registration_leaves_the_connection_usable(struct end *end)
{
	struct side side = bed_open(end);
	void *unmapped = (void *)4096, *mr;

	assert_true(rw_net_reg_mr(side.net, side.comm, unmapped, 4096, NCCL_PTR_HOST, &mr));
	prove(&side);
	side_close(&side);
}

static void an_empty_message_needs_no_registration(struct end *end)
{
	struct side side = bed_open(end);

	side_move(&side, &(struct buffer){ .data = (char *)&side, .view = (char *)&side }, 0, 0, 0);
	prove(&side);
	side_close(&side);
}

/* The CPU faults on it, so an inline send would crash. */
static void gpu_memory_passed_as_host_memory_is_not_touched(struct end *end)
{
	struct side side = bed_open(end);

	exchange(&side, &(struct traffic){ .slot = 256, .memory = GPU_AS_HOST }, 50);
	side_close(&side);
}

const struct contract_case memory_cases[] = {
	CONTRACT_CASE(registrations_may_overlap_at_any_alignment, MOVES_DATA),
	CONTRACT_CASE(a_pool_is_registered_once_for_all_connections,
		      MOVES_DATA | NEEDS_SIM | PROCESSES),
	CONTRACT_CASE(parts_of_a_registered_buffer_cost_no_verb, NEEDS_SIM),
	CONTRACT_CASE(new_memory_at_an_old_address_is_registered_afresh, MOVES_DATA),
	CONTRACT_CASE(a_refused_registration_leaves_the_connection_usable, MAY_WARN),
	CONTRACT_CASE(an_empty_message_needs_no_registration,
		      .beyond_nccl = "crashes on a NULL handle"),
	CONTRACT_CASE(gpu_memory_passed_as_host_memory_is_not_touched, NEEDS_GPU | MAY_WARN),
	{ NULL },
};
