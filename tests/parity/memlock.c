/*
 * A memlock limit with room for the job's two buffers, or for the first of them on two ports, but
 * not for both. The second is registered after an outage has begun.
 */
#include "parity/parity.h"

#define HOME 0
#define SPARE 1

#define LIMIT (32 * RW_MIB)
#define STEPS 32

/* The plugin keeps a slab of its own registered on a port that it has used. */
#define OWN_BYTES (128 * RW_KIB)

static size_t first_size(const struct feed *feed)
{
	return feed->stream->driver.buffer.size;
}

static uint64_t bytes_on_spare(struct end *end)
{
	return sim_count(end, victim_port(end, SPARE)).registered_bytes;
}

static void set_home_port(struct end *end, const char *state)
{
	barrier(end);
	if (is_victim(end))
		give_fault(end, "%s %s", state, victim_port(end, HOME));
	barrier(end);
}

/* NCCL's transport borrows nothing, so its traffic waits. */
static void lose_home_port(struct end *end, struct feed *feed)
{
	feed_open(end, feed);
	fault_together(end, "clock 4");
	set_home_port(end, "down");
	if (is_nccl(end))
		return;
	feed_until_used(feed, victim_port(end, SPARE));
	if (is_victim(end))
		assert_true(bytes_on_spare(end) >= first_size(feed));
}

/* Returns with requests open. */
static void start_traffic(struct feed *feed)
{
	bool progress;

	stream_allow(feed->stream, STEPS);
	guarded_while(feed->stream->driver.posted.steps == feed->stream->driver.done.steps &&
		      !(is_nccl(feed->end) && sim_count(feed->end, "*").packets_dropped))
		check_ok(stream_poll(feed->stream, &progress));
}

static void regain_home_port(struct feed *feed)
{
	set_home_port(feed->end, "up");
	fault_together(feed->end, "clock 20");
	check_ok(stream_run(feed->stream, STEPS));
}

static struct buffer register_second(struct feed *feed)
{
	if (!is_victim(feed->end))
		return (struct buffer){ 0 };
	return buffer_new(&feed->side, HOST_MEMORY, LIMIT - first_size(feed) * 3 / 2);
}

/* Shows that the limit had no room for another copy of the first buffer. */
static void finish(struct feed *feed, struct buffer *second)
{
	if (is_victim(feed->end)) {
		struct buffer third = buffer_alloc(feed->end, HOST_MEMORY, 0, first_size(feed));

		assert_int_not_equal(buffer_register(&feed->side, &third), NCCL_SUCCESS);
		buffer_free(&feed->side, &third);
		buffer_free(&feed->side, second);
		print_outcome("regMr succeeds, and traffic goes on");
	}
	feed_close(feed);
}

static void a_borrowed_port_is_given_back_after_the_return_home(struct end *end)
{
	struct feed feed;
	struct buffer second;

	lose_home_port(end, &feed);
	start_traffic(&feed);
	regain_home_port(&feed);
	feed_until_unused(&feed, victim_port(end, SPARE));
	if (is_victim(end))
		wait_until(bytes_on_spare(end) <= OWN_BYTES);
	second = register_second(&feed);
	check_ok(stream_run(feed.stream, 4));
	finish(&feed, &second);
}

static void a_borrowed_port_in_use_gives_way(struct end *end)
{
	struct feed feed;
	struct buffer second;

	lose_home_port(end, &feed);
	start_traffic(&feed);
	second = register_second(&feed);
	regain_home_port(&feed);
	finish(&feed, &second);
}

static void a_borrowed_port_that_is_idle_gives_way(struct end *end)
{
	struct feed feed;
	struct buffer second;

	lose_home_port(end, &feed);
	test_sleep(RW_SEC / 2);
	if (is_victim(end) && !is_nccl(end))
		assert_true(bytes_on_spare(end) >= first_size(&feed));
	assert_true(port_is_down(end, victim_port(end, HOME)));
	second = register_second(&feed);
	regain_home_port(&feed);
	finish(&feed, &second);
}

#define LIMITED "memlock=32M\nnic mlx5_{n} count=2 real_rate=2G\n"
#define HOSTS "host a " LIMITED "host b " LIMITED
#define UNDER_THE_LIMIT(function)                              \
	AT_EITHER_END(function, "an outage", HOSTS, HOSTS, "", \
		      .traffic = { .slot = 2 * RW_MIB, .least = 40 * RW_KIB, .depth = 2 })

const struct fault_case memlock_cases[] = {
	UNDER_THE_LIMIT(a_borrowed_port_is_given_back_after_the_return_home),
	UNDER_THE_LIMIT(a_borrowed_port_in_use_gives_way),
	UNDER_THE_LIMIT(a_borrowed_port_that_is_idle_gives_way),
	{ NULL },
};
