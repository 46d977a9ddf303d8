/* A short outage, beside a spare port that is worse than none. NCCL's transport never tries one. */
#include "parity/parity.h"

#define HOME 0
#define NEIGHBOUR 1
#define THIRD 2

#define OUTAGE (500 * RW_MSEC)

/* A queue pair that fails on a read of its own shows only by its event. */
static bool neighbour_has_failed(struct end *end)
{
	const struct rw_sim_counters counters = sim_count(end, victim_port(end, NEIGHBOUR));

	return counters.error_completions || counters.async_events;
}

static void interrupt_home_port(struct end *end)
{
	give_fault(end, "%s %s for=%llums", case_of(end)->fault, victim_port(end, HOME),
		   (unsigned long long)(OUTAGE / RW_MSEC));
	test_sleep(2 * OUTAGE);
	if (is_nccl(end))
		give_fault(end, "clock 40"); /* its NIC waits 4 s to send again */
}

/*
 * Each round has a new connection, as an old one would go by what it had learnt. Returns the
 * longest pause of the last round.
 */
static uint64_t interrupt_until(struct end *end, bool (*met)(struct end *end), const char *goal)
{
	uint64_t pause = 0;
	bool enough = false;

	for (int round = 0; !enough; round++) {
		struct feed feed;

		begin_round(end, round, goal);
		feed_open(end, &feed);
		pause = feed_during(&feed, interrupt_home_port);
		if (feed.side.sends) {
			enough = is_nccl(end) ? pause >= OUTAGE * 9 / 10 : met(end);
			tell(end, 1, &enough, sizeof(enough));
		} else {
			hear(end, 0, &enough, sizeof(enough));
		}
		feed_close(&feed);
	}
	return pause;
}

static void a_broken_neighbour_ends_nothing(struct end *end)
{
	const uint64_t pause =
		interrupt_until(end, neighbour_has_failed, "an outage that reached the neighbour");

	if (end->rank == 0)
		print_outcome("goes on after %.1f s", rw_seconds(pause));
}

static bool third_has_carried_data(struct end *end)
{
	return port_has_carried_data(end, victim_port(end, THIRD));
}

static bool third_has_taken_over(struct end *end)
{
	return neighbour_has_failed(end) && third_has_carried_data(end);
}

static void a_sound_nic_is_found_past_a_broken_one(struct end *end)
{
	const uint64_t pause =
		interrupt_until(end, third_has_taken_over, "an outage that reached the third NIC");

	if (end->rank == 0)
		print_outcome("goes on after %.1f s, on the %s NIC", rw_seconds(pause),
			      third_has_carried_data(end) ? "third" : "first");
}

/* On separate rails, every chunk for a spare leaves from here. So either end's error shows here. */
#define SENDING_SPARE "a:mlx5_1"

static bool chunk_has_failed(struct end *end)
{
	return sim_count(end, SENDING_SPARE).error_completions;
}

static void spoil_borrowed_port(struct end *end)
{
	const char *home = victim_port(end, HOME);

	/* Not "down": what has come through the home port must still be flushed through it. */
	give_fault(end, "drop %s", home);
	if (is_nccl(end))
		wait_until(sim_count(end, "*").packets_dropped);
	else
		wait_until(port_has_carried_data(end, victim_port(end, NEIGHBOUR)));
	assert_false(chunk_has_failed(end));
	give_fault(end, "error " SENDING_SPARE " %d",
		   case_of(end)->number ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	if (!is_nccl(end))
		wait_until(chunk_has_failed(end));
	test_sleep(OUTAGE);
	give_fault(end, "heal %s", home);
}

static void an_access_error_on_a_borrowed_port_is_survived(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	feed_during(&feed, spoil_borrowed_port);
	if (end->rank == 0)
		print_outcome(chunk_has_failed(end) ? "meets the error, and goes on"
						    : "borrows no port, and goes on");
	feed_close(&feed);
}

/* The broken NIC is the nearer spare, and so the first to be tried. */
#define HOST(name, access, more)                                                              \
	"host " name                                                                          \
	" peermem=yes\nnic mlx5_0 pcie_switch=x\nnic mlx5_1 pcie_switch=x gpu_access=" access \
	"\n" more "gpu pcie_switch=x\n"
#define THIRD_NIC "nic mlx5_2 pcie_switch=y\n"
#define RAILS "switch rail{n} count=2\n" ON_BOTH("nic mlx5_{n} count=2 switch=rail{n}\ngpu\n")
#define ON_GPU .traffic.memory = GPU_PEERMEM
#define BESIDE_A_BROKEN_NIC(function, label, more, kind)                                 \
	AT_EITHER_END(function, label, HOST("a", "broken", more) HOST("b", "yes", more), \
		      HOST("a", "yes", more) HOST("b", "broken", more), "", ON_GPU,      \
		      .fault = (kind))

const struct fault_case spare_cases[] = {
	BESIDE_A_BROKEN_NIC(a_broken_neighbour_ends_nothing, "a flap", "", "down"),
	BESIDE_A_BROKEN_NIC(a_broken_neighbour_ends_nothing, "a pause", "", "hold"),
	BESIDE_A_BROKEN_NIC(a_sound_nic_is_found_past_a_broken_one, "a flap", THIRD_NIC, "down"),
	BESIDE_A_BROKEN_NIC(a_sound_nic_is_found_past_a_broken_one, "a pause", THIRD_NIC, "hold"),
	AT_EITHER_END(an_access_error_on_a_borrowed_port_is_survived, "an outage", RAILS, RAILS, "",
		      ON_GPU),
	{ NULL },
};
