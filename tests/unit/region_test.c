/*
 * The registration cache, on a verbs table that only keeps records. Addresses are never touched.
 * Each registration notes the generation of every page, so a stale one is recognised.
 */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dl/cuda.h"
#include "dl/verbs.h"
#include "memory/dmabuf.h"
#include "memory/region.h"
#include "unit/unit.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define BASE ((uintptr_t)1 << 40)
#define WATCHED_PAGES 64
#define MAX_KEYS 200000

static struct record {
	struct ibv_mr mr;
	uint64_t offset;
	unsigned access;
	uint32_t made_at; /* by the clock below */
	bool live;
	bool dmabuf;
} records[MAX_KEYS];

static atomic_uint registered, live;
static uint32_t clock_now, remapped_at[WATCHED_PAGES];
static int refuse_with;
static sem_t *entered, *proceed; /* these hold up the next registration */

static struct ibv_pd pds[2];
static struct rw_nic nics[2] = {
	{ .index = 0, .pd = &pds[0], .dmabuf = true, .limits.max_mr = MAX_KEYS },
	{ .index = 1, .pd = &pds[1], .dmabuf = true, .limits.max_mr = MAX_KEYS },
};
static struct rw_port ports[3] = { { .nic = &nics[0] }, { .nic = &nics[0] }, { .nic = &nics[1] } };
static struct rw_port *const home = &ports[0], *const twin = &ports[1], *const other = &ports[2];
static struct ibv_context context;
static struct rw_why why;

static struct ibv_mr *reg_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				unsigned access)
{
	sem_t *wait_for = proceed;
	uint32_t key;

	if (wait_for) {
		proceed = NULL;
		sem_post(entered);
		sem_wait(wait_for);
	}
	errno = refuse_with;
	if (refuse_with)
		return NULL;
	key = ++registered;
	live++;
	records[key] = (struct record){ .mr = { .pd = pd,
						.addr = (void *)iova,
						.length = length,
						.lkey = key,
						.rkey = key },
					.live = true,
					.access = access,
					.made_at = clock_now };
	return &records[key].mr;
}

static struct ibv_mr *reg_plain(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return reg_iova2(pd, address, length, (uintptr_t)address, access);
}

static struct ibv_mr *reg_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	struct ibv_mr *mr = reg_iova2(pd, NULL, length, iova, access);

	assert_int_not_equal(fcntl(fd, F_GETFD), -1);
	records[mr->lkey].dmabuf = true;
	records[mr->lkey].offset = offset;
	return mr;
}

static int dereg(struct ibv_mr *mr)
{
	assert_true(records[mr->lkey].live);
	records[mr->lkey].live = false;
	live--;
	return 0;
}

static int query(struct ibv_context *device, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return refuse_with == EIO ? EIO : 0;
}

static int set_up(void **state)
{
	rw_library_replace(&rw_verbs_library, &(struct rw_verbs){ .reg_mr = reg_plain,
								  .reg_mr_iova2 = reg_iova2,
								  .reg_dmabuf_mr = reg_dmabuf,
								  .dereg_mr = dereg,
								  .query_port = query });
	rw_library_replace(&rw_cudart_library, NULL);
	rw_library_replace(&rw_cuda_driver_library, NULL);
	configure(NULL);
	nics[0].context = nics[1].context = &context;
	registered = 0;
	refuse_with = 0;
	return 0;
}

static int nothing_is_left(void **state)
{
	return live || nics[0].live_mrs || nics[1].live_mrs ? -1 : 0;
}

static struct rw_buffer pages(size_t first, size_t count)
{
	return (struct rw_buffer){
		(void *)(BASE + first * PAGE), count * PAGE, NCCL_PTR_HOST, -1, 0, 0
	};
}

static struct rw_region *get(struct rw_buffer buffer, struct rw_port *port)
{
	struct rw_region *region;

	assert_int_equal(rw_region_get(&buffer, &port, 1, &region, &why), 0);
	return region;
}

static struct record *record_of(struct rw_region *region, struct rw_port *port, bool strict)
{
	struct rw_keys keys;

	assert_int_equal(rw_region_keys(region, port, strict, &keys, &why), 0);
	assert_true(records[keys.local].live);
	assert_ptr_equal(records[keys.local].mr.pd, port->nic->pd);
	return &records[keys.local];
}

#define put(...) put_all((struct rw_region *[]){ __VA_ARGS__, NULL })

static void put_all(struct rw_region **regions)
{
	while (*regions)
		rw_region_put(*regions++);
}

static void a_covered_range_makes_no_verbs_call_on_any_port_of_the_nic(void **state)
{
	struct rw_region *whole = get(pages(0, 16), home);
	struct rw_region *same = get(pages(0, 16), twin);
	struct rw_buffer odd = { (void *)(BASE + PAGE + 3), 2 * PAGE, NCCL_PTR_HOST, -1, 0, 0 };
	struct rw_region *part = get(odd, home);

	assert_ptr_equal(record_of(part, twin, false), record_of(whole, home, false));
	assert_int_equal(registered, 1);
	put(whole, same);
	assert_int_equal(live, 1);
	put(part);
}

static void a_small_holder_does_not_keep_a_freed_buffer_in_the_cache(void **state)
{
	struct rw_region *whole = get(pages(0, 16), home);
	struct rw_region *part = get(pages(2, 1), home);
	struct rw_region *reused;

	put(whole);
	reused = get(pages(8, 4), home);
	assert_ptr_not_equal(record_of(reused, home, false), record_of(part, home, false));
	/* The other pages may be unmapped by now. */
	assert_int_equal(record_of(part, other, false)->mr.length, PAGE);
	put(part, reused);
}

static void memory_types_and_orderings_are_kept_apart(void **state)
{
	struct rw_buffer gpu = pages(0, 4);
	struct rw_region *as_host = get(gpu, home), *as_gpu;

	gpu.nccl_type = NCCL_PTR_CUDA;
	as_gpu = get(gpu, home);
	assert_int_equal(registered, 2);
	assert_true(rw_region_on_gpu(as_gpu) && !rw_region_on_gpu(as_host));
	assert_true(record_of(as_gpu, home, false)->access & IBV_ACCESS_RELAXED_ORDERING);
	assert_false(record_of(as_gpu, home, true)->access & IBV_ACCESS_RELAXED_ORDERING);
	put(as_host, as_gpu);
}

static void without_relaxed_ordering_one_registration_serves_both(void **state)
{
	struct rw_region *region;

	configure("NCCL_IB_PCI_RELAXED_ORDERING=0");
	region = get(pages(0, 1), home);
	assert_ptr_equal(record_of(region, home, true), record_of(region, home, false));
	assert_false(records[1].access & IBV_ACCESS_RELAXED_ORDERING);
	put(region);
}

static void dropped_keys_go_with_their_last_user(void **state)
{
	struct rw_region *region = get(pages(0, 4), home), *part = get(pages(1, 1), home);
	struct record *lent = record_of(region, other, true);

	assert_ptr_equal(record_of(region, other, true), lent);
	assert_ptr_equal(record_of(part, other, true), lent);
	rw_region_drop_keys(part, other, other->nic, true);
	rw_region_drop_keys(region, other, other->nic, true);
	assert_true(lent->live);
	rw_region_drop_keys(region, other, other->nic, true);
	assert_false(lent->live);
	assert_int_equal(nics[1].live_mrs, 0);

	assert_ptr_not_equal(record_of(region, other, true), lent);
	put(region, part);
}

static void dropping_keys_spares_the_home_registration_on_the_same_nic(void **state)
{
	struct rw_region *region = get(pages(0, 4), home);
	struct record *shared = record_of(region, twin, false);
	struct record *strict = record_of(region, twin, true);

	rw_region_drop_keys(region, twin, twin->nic, false);
	assert_true(strict->live);
	rw_region_drop_keys(region, twin, twin->nic, true);
	assert_false(strict->live);
	assert_true(shared->live);
	assert_int_equal(registered, 2);
	put(region);
}

static struct rw_buffer dmabuf(size_t first, size_t count)
{
	struct rw_buffer buffer = pages(first, count);

	buffer.nccl_type = NCCL_PTR_CUDA;
	buffer.dmabuf_fd = open("/dev/null", O_RDONLY);
	return buffer;
}

static int lowest_free_descriptor(void)
{
	int fd = open("/dev/null", O_RDONLY);

	close(fd);
	return fd;
}

static void a_dmabuf_reaches_a_later_port_through_one_kept_descriptor(void **state)
{
	struct rw_buffer buffer = dmabuf(4, 16), inner = pages(6, 2);
	int first_free = lowest_free_descriptor();
	struct rw_region *whole = get(buffer, home), *again = get(buffer, home), *part;

	assert_int_equal(lowest_free_descriptor(), first_free + 1);
	close(buffer.dmabuf_fd);
	inner.nccl_type = NCCL_PTR_CUDA;
	part = get(inner, home);
	assert_int_equal(registered, 1);

	put(whole, again);
	assert_true(record_of(part, other, true)->dmabuf);
	assert_int_equal(record_of(part, other, true)->offset, 2 * PAGE);
	put(part);
	assert_int_equal(fcntl(first_free, F_GETFD), -1);
}

static void with_no_descriptor_to_spare_only_later_ports_are_lost(void **state)
{
	struct rw_buffer buffer = dmabuf(0, 4);
	struct rlimit usual, tight;
	struct rw_region *region;
	struct rw_keys keys;

	getrlimit(RLIMIT_NOFILE, &usual);
	tight = (struct rlimit){ lowest_free_descriptor(), usual.rlim_max };
	setrlimit(RLIMIT_NOFILE, &tight);
	region = get(buffer, home);
	setrlimit(RLIMIT_NOFILE, &usual);
	close(buffer.dmabuf_fd);

	assert_true(record_of(region, home, false)->dmabuf);
	assert_int_equal(rw_region_keys(region, other, true, &keys, &why), -EMFILE);
	assert_holds(why.text, "ulimit -n");
	put(region);
}

#define SMALL_LIMIT 128

static struct rlimit limit_descriptors(rlim_t most)
{
	struct rlimit usual;

	getrlimit(RLIMIT_NOFILE, &usual);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, usual.rlim_max }), 0);
	return usual;
}

static int open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < SMALL_LIMIT; fd++)
		count += fcntl(fd, F_GETFD) != -1;
	return count;
}

static struct rw_region *get_dmabuf(size_t first, struct rw_port *port)
{
	struct rw_buffer buffer = dmabuf(first, 2);
	struct rw_region *region;

	assert_true(buffer.dmabuf_fd >= 0);
	region = get(buffer, port);
	close(buffer.dmabuf_fd);
	return region;
}

static void past_a_quarter_of_the_limit_only_borrowing_is_denied(void **state)
{
	const struct rlimit usual = limit_descriptors(SMALL_LIMIT);
	const int before = open_descriptors();
	struct rw_region *regions[SMALL_LIMIT], *last, *again, *elsewhere, *part, *lucky;
	const size_t last_page = 2 * (RW_ARRAY_SIZE(regions) - 1);
	struct rw_buffer inner = pages(last_page + 1, 1);
	struct rw_keys keys;

	for (size_t i = 0; i < SMALL_LIMIT; i++)
		last = regions[i] = get_dmabuf(2 * i, home);
	assert_int_equal(open_descriptors() - before, SMALL_LIMIT / 4);

	inner.nccl_type = NCCL_PTR_CUDA;
	again = get_dmabuf(last_page, home);
	part = get(inner, home);
	assert_ptr_equal(record_of(again, home, false), record_of(last, home, false));
	assert_ptr_equal(record_of(part, home, false), record_of(last, home, false));
	elsewhere = get_dmabuf(last_page, other);
	assert_true(record_of(elsewhere, other, false)->dmabuf);

	assert_true(record_of(regions[0], other, true)->dmabuf);
	assert_int_equal(rw_region_keys(last, other, true, &keys, &why), -EMFILE);
	assert_holds(why.text, "a quarter of RLIMIT_NOFILE|ulimit -n");

	put(regions[0]);
	lucky = get_dmabuf(last_page, home);
	assert_true(record_of(lucky, other, true)->dmabuf);

	put(again, part, elsewhere, lucky);
	for (size_t i = 1; i < SMALL_LIMIT; i++)
		put(regions[i]);
	assert_int_equal(open_descriptors(), before);
	setrlimit(RLIMIT_NOFILE, &usual);
}

static void the_last_quarter_of_the_descriptors_is_left_to_the_application(void **state)
{
	const struct rlimit usual = limit_descriptors(SMALL_LIMIT);
	int taken[SMALL_LIMIT], count = 0, before;
	struct rw_region *region;

	while (lowest_free_descriptor() < SMALL_LIMIT * 3 / 4)
		taken[count++] = open("/dev/null", O_RDONLY);
	before = open_descriptors();
	region = get_dmabuf(0, home);
	assert_int_equal(open_descriptors(), before);
	put(region);
	while (count)
		close(taken[--count]);
	setrlimit(RLIMIT_NOFILE, &usual);
}

static void the_newest_descriptor_is_given_up_for_a_call_that_needs_one(void **state)
{
	struct rw_region *older = get_dmabuf(0, home), *newer = get_dmabuf(2, home);
	const int before = open_descriptors();
	struct rw_keys keys;

	assert_false(rw_dmabufs_make_room(ENOMEM));
	assert_true(rw_dmabufs_make_room(EMFILE));
	assert_int_equal(open_descriptors(), before - 1);
	assert_int_equal(rw_region_keys(newer, other, true, &keys, &why), -EMFILE);
	assert_true(record_of(older, other, true)->dmabuf);
	assert_true(rw_dmabufs_make_room(EMFILE));
	assert_false(rw_dmabufs_make_room(EMFILE));
	put(older, newer);
}

static int memory_type;

static int no_context(void **current)
{
	*current = NULL;
	return 0;
}

static int classify(unsigned count, int *attributes, void **values, unsigned long long pointer)
{
	for (unsigned i = 0; i < count; i++)
		*(int *)values[i] = attributes[i] == RW_CU_POINTER_IS_MANAGED
					    ? memory_type == RW_CUDA_MANAGED
					    : RW_CUDA_DEVICE;
	return 0;
}

static void cuda_overrules_the_caller_and_managed_memory_is_refused(void **state)
{
	struct rw_buffer buffer = pages(0, 4);
	struct rw_region *region, *part;

	rw_library_replace(&rw_cuda_driver_library,
			   &(struct rw_cuda_driver){ .ctx_get_current = no_context,
						     .pointer_get_attributes = classify });
	memory_type = RW_CUDA_DEVICE;
	region = get(buffer, home);
	part = get(pages(1, 1), home);
	assert_true(rw_region_on_gpu(region) && rw_region_on_gpu(part));
	put(region, part);

	memory_type = RW_CUDA_MANAGED;
	assert_int_equal(rw_region_get(&buffer, &home, 1, &region, &why), -EINVAL);
	assert_holds(why.text, "managed|cudaMalloc");
}

static void empty_and_impossible_buffers_make_no_verbs_call(void **state)
{
	struct rw_buffer bad[] = { pages(0, 1), pages(0, 1), pages(0, 1) };
	struct rw_region *region = get(pages(0, 0), home);
	struct rw_keys keys;

	assert_int_equal(rw_region_keys(region, other, true, &keys, &why), 0);
	put(region);
	bad[0].size = SIZE_MAX;
	bad[1].nccl_type = NCCL_PTR_DMABUF;
	bad[2].dmabuf_fd = 0;
	bad[2].dmabuf_offset = 8;
	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++)
		assert_int_equal(rw_region_get(&bad[i], &home, 1, &region, &why), -EINVAL);
	assert_int_equal(registered, 0);
}

static void a_refusal_is_an_error_unless_the_nic_has_died(void **state)
{
	struct rw_port *const both[] = { home, other };
	struct rw_buffer buffer = pages(0, 4);
	struct rw_region *held = get(buffer, home), *region;

	refuse_with = EFAULT;
	assert_int_equal(rw_region_get(&buffer, both, 2, &region, &why), -EFAULT);
	refuse_with = EIO;
	assert_int_equal(rw_region_get(&buffer, both, 2, &region, &why), 0);
	put(held, region);
}

static void *get_in_thread(void *arg)
{
	struct rw_buffer buffer = pages(0, 4);
	struct rw_region *region = NULL;
	struct rw_why own;

	rw_region_get(&buffer, &home, 1, &region, &own);
	return region;
}

static void a_slow_registration_holds_up_nobody(void **state)
{
	sem_t inside, go;
	struct rw_region *quick;
	pthread_t thread;
	void *slow;

	sem_init(&inside, 0, 0);
	sem_init(&go, 0, 0);
	entered = &inside;
	proceed = &go;
	pthread_create(&thread, NULL, get_in_thread, NULL);
	sem_wait(&inside);

	quick = get(pages(0, 4), home);
	sem_post(&go);
	pthread_join(thread, &slow);
	assert_int_equal(registered, 2);
	assert_int_equal(live, 1);
	assert_ptr_equal(record_of(slow, home, false), record_of(quick, home, false));
	put(quick, slow);
}

struct holder {
	struct rw_region *region;
	size_t first, count;
};

static bool is_covered(const struct holder *holders, size_t total, size_t first, size_t count)
{
	for (const struct holder *at = holders; at < holders + total; at++)
		if (at->region && at->first <= first && at->first + at->count >= first + count)
			return true;
	return false;
}

static void expect_fresh_keys(const struct holder *holder, struct rw_port *port)
{
	const struct record *record = record_of(holder->region, port, false);
	size_t first = ((uintptr_t)record->mr.addr - BASE) / PAGE;

	assert_true(first <= holder->first &&
		    first + record->mr.length / PAGE >= holder->first + holder->count);
	for (size_t page = holder->first; page < holder->first + holder->count; page++)
		assert_true(remapped_at[page] <= record->made_at);
}

/* Every page that nobody holds is unmapped and mapped afresh at every step. */
static void at_random_keys_are_never_stale_and_covered_ranges_always_hit(void **state)
{
	struct holder holders[12] = { { NULL, 0, 0 } };
	unsigned hits = 0;

	unit_seed();
	for (clock_now = 1; clock_now < 20000; clock_now++) {
		struct holder *holder = &holders[random() % RW_ARRAY_SIZE(holders)];
		unsigned before = registered;
		bool covered;

		for (size_t page = 0; page < WATCHED_PAGES; page++)
			if (!is_covered(holders, RW_ARRAY_SIZE(holders), page, 1))
				remapped_at[page] = clock_now;
		if (holder->region) {
			expect_fresh_keys(holder, other);
			put(holder->region);
			holder->region = NULL;
			continue;
		}
		holder->first = random() % WATCHED_PAGES;
		holder->count = 1 + (random() % (WATCHED_PAGES - holder->first) >> random() % 4);
		covered = is_covered(holders, RW_ARRAY_SIZE(holders), holder->first, holder->count);
		holder->region = get(pages(holder->first, holder->count), home);
		assert_int_equal(registered - before, !covered);
		expect_fresh_keys(holder, home);
		hits += covered;
	}
	assert_in_range(hits, 1000, 9000);
	for (size_t i = 0; i < RW_ARRAY_SIZE(holders); i++)
		rw_region_put(holders[i].region);
}

/* The most tree nodes that a look-up visits, over a sample of the ranges. */
static double worst_steps(size_t count)
{
	unsigned before = registered;
	double worst = 0;

	for (size_t i = 0; i < count; i += 1 + count / 1000) {
		struct rw_region_stats start = rw_region_stats(), end;

		put(get(pages(2 * i + 1, 1), home));
		end = rw_region_stats();
		worst = fmax(worst, (double)(end.steps - start.steps) /
					    (double)(end.lookups - start.lookups));
	}
	assert_int_equal(registered, before);
	return worst;
}

/* In rising order and overlapping, which would turn a plain tree into a list. */
static void look_up_grows_with_the_logarithm_up_to_100000_registrations(void **state)
{
	static struct rw_region *regions[100000];
	size_t count = 0;

	for (size_t goal = 100; goal <= RW_ARRAY_SIZE(regions); goal *= 10) {
		double steps;

		for (; count < goal; count++)
			regions[count] = get(pages(2 * count, 3), home);
		assert_int_equal(live, goal);
		steps = worst_steps(count);
		print_message("%zu registrations: at most %.1f steps a look-up\n", count, steps);
		assert_true(steps >= 1 && steps <= 1.45 * log2((double)count + 2));
	}
	while (count)
		put(regions[--count * 7919 % RW_ARRAY_SIZE(regions)]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, nothing_is_left)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_covered_range_makes_no_verbs_call_on_any_port_of_the_nic),
		TEST(a_small_holder_does_not_keep_a_freed_buffer_in_the_cache),
		TEST(memory_types_and_orderings_are_kept_apart),
		TEST(without_relaxed_ordering_one_registration_serves_both),
		TEST(dropped_keys_go_with_their_last_user),
		TEST(dropping_keys_spares_the_home_registration_on_the_same_nic),
		TEST(a_dmabuf_reaches_a_later_port_through_one_kept_descriptor),
		TEST(with_no_descriptor_to_spare_only_later_ports_are_lost),
		TEST(past_a_quarter_of_the_limit_only_borrowing_is_denied),
		TEST(the_last_quarter_of_the_descriptors_is_left_to_the_application),
		TEST(the_newest_descriptor_is_given_up_for_a_call_that_needs_one),
		TEST(cuda_overrules_the_caller_and_managed_memory_is_refused),
		TEST(empty_and_impossible_buffers_make_no_verbs_call),
		TEST(a_refusal_is_an_error_unless_the_nic_has_died),
		TEST(a_slow_registration_holds_up_nobody),
		TEST(at_random_keys_are_never_stale_and_covered_ranges_always_hit),
		TEST(look_up_grows_with_the_logarithm_up_to_100000_registrations),
	};

	alarm(120);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
