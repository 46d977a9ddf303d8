/* When writes land in a GPU: torn lines, hidden data, and what a lost NIC leaves behind. */
#include <pthread.h>
#include <stdatomic.h>

#include "rig.h"

#define SEEDS 40
#define SLOT (600 * KIB)
#define CROSSING (50 * MS)
#define LINE_WORDS 16

static uint64_t *start_seeded(unsigned seed, const char *gpu, const char *nic)
{
	char text[256];

	snprintf(text, sizeof(text), VIRTUAL "seed %u\n" GPU_HOSTS("%s", "") "nic remote numa=1\n",
		 seed, gpu);
	return start_with_gpu(text, nic);
}

/* Connected to itself, and aimed from its own host memory at b's GPU buffer. */
static void open_loopback(struct rig_end *end, const char *nic)
{
	open_end(end, "b", nic);
	connect_to(end, &end->own);
	end->peer.buffer = b.own.buffer;
	end->peer.rkey = ibv_reg_mr(end->pd, b.buffer, MIB, RIGHTS)->rkey;
}

static void write_pattern(struct rig_end *end, uint32_t size, uint64_t seed)
{
	fill(end->buffer, size, seed);
	post(end, IBV_WR_RDMA_WRITE, size);
	expect_status(end, IBV_WC_SUCCESS);
}

static void read_byte(struct rig_end *end)
{
	post(end, IBV_WR_RDMA_READ, 1);
	expect_status(end, IBV_WC_SUCCESS);
}

/* Lines that show the pattern's last word without all the others. */
static size_t early_flags(const volatile uint64_t *view, size_t size, uint64_t seed)
{
	size_t count = 0;

	for (size_t line = 0; line < size / 8; line += LINE_WORDS) {
		bool flag = view[line + LINE_WORDS - 1] >> 32 == seed, body = true;

		for (size_t word = 0; flag && word < LINE_WORDS - 1; word++)
			body &= view[line + word] >> 32 == seed;
		count += flag && !body;
	}
	return count;
}

static void the_gpu_says_whose_writes_are_torn(void **state)
{
	static const struct {
		const char *gpu, *nic;
		bool torn;
	} cases[] = {
		{ "", "n", false },
		{ "", "far", true },
		{ "tear=numa", "far", false },
		{ "tear=numa", "remote", true },
		{ "tear=never", "remote", false },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		uint64_t *view = start_seeded(1, cases[i].gpu, cases[i].nic);
		size_t early = 0;

		deliver(SLOT, 1);
		do
			early += early_flags(view, SLOT, 1);
		while (sim->gpu_land(8));
		assert_int_equal(early > 0, cases[i].torn);
		assert_int_equal(COUNT("b", torn_writes), cases[i].torn);
		assert_int_equal(words_filled(view, MIB, 1), SLOT / 8);
	}
}

static void a_torn_write_keeps_its_words_whole_and_its_bounds(void **state)
{
	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		uint8_t *view = (uint8_t *)start_seeded(seed, "", "far");
		uint32_t start = 3 * seed, size = 7 * seed * seed;
		bool more = true;

		memset(a.buffer, 0xff, size);
		a.peer.buffer += start;
		post(&a, IBV_WR_RDMA_WRITE, size);
		expect_status(&a, IBV_WC_SUCCESS);
		while (more) {
			more = sim->gpu_land(1);
			for (uint32_t at = 0; at < start + size + 256; at++) {
				bool inside = at >= start && at < start + size;
				uint8_t expected = inside ? 0xff : 0;

				if (inside && more)
					expected = view[at - at % 8 < start ? start : at - at % 8];
				if (view[at] != expected)
					fail_msg("seed %u: byte %u is %u", seed, at, view[at]);
			}
		}
	}
}

static void a_loopback_write_needs_a_read_but_a_receive_does_not(void **state)
{
	uint64_t *view = start_seeded(1, "flush=never", "far");
	struct rig_end loop, other;

	open_loopback(&loop, "far");
	open_loopback(&other, "n");
	write_pattern(&loop, SLOT, 1);
	read_byte(&other);
	assert_true(early_flags(view, SLOT, 1) > 0);
	read_byte(&loop);
	assert_int_equal(words_filled(view, SLOT, 1), SLOT / 8);
	write_pattern(&loop, SLOT, 2);
	sim->wait_idle();
	assert_int_equal(words_filled(view, SLOT, 2), SLOT / 8);
	deliver(SLOT, 3);
	assert_int_equal(words_filled(view, SLOT, 3), SLOT / 8);
	assert_int_equal(COUNT("b:far", torn_writes), 3);
}

static void torn_writes_overtake_each_other_unless_a_read_parts_them(void **state)
{
	for (int parted = 0; parted < 2; parted++) {
		uint64_t *view = start_seeded(1, "", "far");
		struct rig_end loop;

		open_loopback(&loop, "far");
		write_pattern(&loop, SLOT, 1);
		if (parted)
			read_byte(&loop);
		write_pattern(&loop, SLOT, 2);
		read_byte(&loop);
		assert_int_equal(words_filled(view, SLOT, 1) == 0, parted);
		assert_int_equal(words_filled(view, SLOT, 1) + words_filled(view, SLOT, 2),
				 SLOT / 8);
	}
}

static struct {
	const uint64_t *view;
	_Atomic uint64_t seed;
	atomic_bool saw, over;
} watcher;

static __attribute__((no_sanitize("thread"))) void *watch(void *arg)
{
	while (!watcher.over && !watcher.saw)
		watcher.saw = early_flags(watcher.view, SLOT, watcher.seed);
	return NULL;
}

/* Each write ends in a completion, so only a thread that polls meanwhile can tell. */
static void on_a_real_clock_a_thread_sees_a_flag_before_its_body(void **state)
{
	pthread_t thread;

	watcher.view = start_with_gpu("fabric 1\n" GPU_HOSTS("flush=never", ""), "far");
	watcher.seed = 1;
	assert_int_equal(pthread_create(&thread, NULL, watch, NULL), 0);
	for (; !watcher.saw && watcher.seed < 5000; watcher.seed++) {
		fill(a.buffer, SLOT, watcher.seed);
		post_receive(&b, 0);
		post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, SLOT);
		expect_status(&b, IBV_WC_SUCCESS);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(watcher.view, SLOT, watcher.seed), SLOT / 8);
	}
	watcher.over = true;
	pthread_join(thread, NULL);
	assert_true(watcher.saw);
}

enum ending {
	STOPPED,
	RESET,
	DEREGISTERED,
	DEAD,
	CLOSED,
	ENDINGS
};

static void end_by(struct rig_end *end, const char *fatal, enum ending ending)
{
	if (ending == STOPPED || ending == RESET)
		set_state(end, ending == RESET ? IBV_QPS_RESET : IBV_QPS_ERR);
	else if (ending == DEREGISTERED)
		assert_int_equal(ibv_dereg_mr(end->mr), 0);
	else if (ending == DEAD)
		assert_int_equal(sim->fault(fatal), 0);
	else
		assert_int_equal(ibv_close_device(end->context), 0);
}

static void hidden_data_outlives_its_nic_until_it_is_old_and_another_reads(void **state)
{
	for (enum ending ending = 0; ending < ENDINGS; ending++) {
		uint64_t *view = start_seeded(1, "", "n");

		deliver(SLOT, 1);
		end_by(&b, "fatal b:n", ending);
		flush_through("far", 1);
		sim->advance(SECOND);
		assert_int_equal(words_filled(view, SLOT, 1), 0);
		flush_through("far", 1);
		assert_int_equal(words_filled(view, SLOT, 1), SLOT / 8);
	}
}

static void a_lost_nic_lands_old_bytes_over_new_ones_unless_it_is_waited_for(void **state)
{
	static const char *const gpus[] = { "flush=never", "flush=far hold=10ms", "" };

	for (int i = 0; i < 12; i++) {
		bool waits = i & 1, dies = i & 2;
		uint64_t *view = start_seeded(1, gpus[i / 4], "far");
		struct rig_end lost, next;

		open_loopback(&lost, "far");
		open_loopback(&next, "remote");
		write_pattern(&lost, SLOT, 1);
		end_by(&lost, "fatal b:far", dies ? DEAD : STOPPED);
		if (waits)
			sim->advance(CROSSING);
		write_pattern(&next, SLOT, 2);
		read_byte(&next);
		sim->advance(CROSSING);
		if ((words_filled(view, SLOT, 2) == SLOT / 8) != waits)
			fail_msg("case %d: %zu old words", i, words_filled(view, SLOT, 1));
		read_byte(&next);
		assert_int_equal(words_filled(view, SLOT, 1) == 0, waits);
	}
}

static void a_much_later_write_wins_over_hidden_data(void **state)
{
	uint64_t *view = start_seeded(1, "flush=far", "far");
	struct rig_end near;

	open_loopback(&near, "n");
	deliver(SLOT, 1);
	sim->advance(CROSSING + US);
	write_pattern(&near, SLOT, 2);
	read_byte(&near);
	assert_int_equal(words_filled(view, SLOT, 2), SLOT / 8);
}

static void hidden_data_goes_with_its_memory(void **state)
{
	for (int i = 0; i < 4; i++) {
		bool freed_first = i & 1;
		uint64_t *view;

		start_with_gpu(i & 2 ? "fabric 1\n" GPU_HOSTS("", "") : VIRTUAL GPU_HOSTS("", ""),
			       "n");
		if (freed_first)
			assert_int_equal(sim->gpu_free(b.buffer), 0);
		deliver(SLOT, 1);
		assert_int_equal(ibv_dereg_mr(b.mr), 0);
		assert_int_equal(sim->gpu_land(0) > 0, !freed_first);
		if (!freed_first)
			assert_int_equal(sim->gpu_free(b.buffer), 0);
		view = sim->gpu_view(sim->gpu_alloc(0, MIB));
		assert_int_equal(sim->gpu_land(0), 0);
		assert_int_equal(words_filled(view, SLOT, 1), 0);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(the_gpu_says_whose_writes_are_torn),
		TEST(a_torn_write_keeps_its_words_whole_and_its_bounds),
		TEST(a_loopback_write_needs_a_read_but_a_receive_does_not),
		TEST(torn_writes_overtake_each_other_unless_a_read_parts_them),
		TEST(on_a_real_clock_a_thread_sees_a_flag_before_its_body),
		TEST(hidden_data_outlives_its_nic_until_it_is_old_and_another_reads),
		TEST(a_lost_nic_lands_old_bytes_over_new_ones_unless_it_is_waited_for),
		TEST(a_much_later_write_wins_over_hidden_data),
		TEST(hidden_data_goes_with_its_memory),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
