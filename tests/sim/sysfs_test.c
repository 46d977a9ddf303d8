/* What a host's sysfs tells without a command to the NIC. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "rig.h"

#define NICS "/sys/class/infiniband/"

static size_t read_file(const char *path, void *out, size_t size)
{
	int fd = open(path, O_RDONLY);
	ssize_t length;

	assert_true(fd >= 0);
	length = read(fd, out, size);
	close(fd);
	assert_true(length > 0);
	return (size_t)length;
}

static void the_vpd_is_in_the_format_of_pci(void **state)
{
	static const char expected[] = "\x82\x0b\0connectx-ib\x90\x12\0VA\x0bSMDL=SW_MNGRV\x01";
	uint8_t vpd[512], sum = 0;
	size_t length;

	start_fabric(VIRTUAL "host a\nnic n profile=connectx-ib vpd=SMDL=SW_MNG\nnic m\n");
	assert_int_equal(sim->become("a", 0), 0);
	length = read_file(NICS "n/device/vpd", vpd, sizeof(vpd));
	assert_int_equal(length, sizeof(expected) + 1);
	assert_memory_equal(vpd, expected, sizeof(expected) - 1);
	for (size_t i = 0; i < length - 1; i++)
		sum += vpd[i];
	assert_int_equal(sum, 0);
	assert_int_equal(vpd[length - 1], 0x78);
	assert_true(open(NICS "m/device/vpd", O_RDONLY) < 0 && errno == ENOENT);
}

static void expect_state(const char *text, enum ibv_port_state state)
{
	char found[32] = "";

	assert_int_equal(sim->port_state("a:n"), state);
	read_file(NICS "n/ports/1/state", found, sizeof(found) - 1);
	assert_string_equal(found, text);
}

static void the_state_follows_faults_and_queries_of_a_down_port_are_counted(void **state)
{
	static const char *const fabrics[] = { VIRTUAL TWO_HOSTS, "fabric 1\n" TWO_HOSTS };

	for (int i = 0; i < 2; i++) {
		struct ibv_context *context;
		struct ibv_port_attr port;
		__be16 pkey;

		start_fabric(fabrics[i]);
		context = open_nic("a", "n");
		assert_int_equal(ibv_query_port(context, 1, &port), 0);
		expect_state("4: ACTIVE\n", IBV_PORT_ACTIVE);
		assert_int_equal(sim->fault("down a:n events=no"), 0);
		assert_int_equal(ibv_query_port(context, 1, &port), 0);
		assert_int_equal(ibv_query_pkey(context, 1, 0, &pkey), 0);
		assert_int_equal(sim->fault("hang a:n"), 0);
		expect_state("1: DOWN\n", IBV_PORT_DOWN);
		assert_int_equal(sim->fault("up a:n"), 0);
		expect_state("4: ACTIVE\n", IBV_PORT_ACTIVE);
		assert_int_equal(COUNT("a:n:1", down_port_queries), 1);
		assert_int_equal(COUNT("a:n", commands_blocked), 0);
	}
}

static uint64_t counter(const char *host, const char *name)
{
	char path[PATH_MAX], text[32] = "";

	snprintf(path, sizeof(path), "%s/hosts/%s" NICS "n/ports/1/%s", getenv("RAILWEAVE_SIM_DIR"),
		 host, name);
	read_file(path, text, sizeof(text) - 1);
	return strtoull(text, NULL, 10);
}

static void loss_counts_at_both_ends_and_damage_at_one(void **state)
{
	start_pair("fabric 1\n" TWO_HOSTS);
	assert_int_equal(sim->fault("drop b:n percent=2 damage=yes"), 0);
	for (int i = 0; i < 1000 && !(counter("a", "hw_counters/packet_seq_err") &&
				      counter("b", "hw_counters/out_of_sequence") &&
				      counter("b", "counters/symbol_error"));
	     i++) {
		post(&a, IBV_WR_RDMA_WRITE, MIB);
		expect_status(&a, IBV_WC_SUCCESS);
	}
	assert_true(counter("a", "hw_counters/packet_seq_err") > 0);
	assert_true(counter("b", "hw_counters/out_of_sequence") > 0);
	assert_true(counter("b", "counters/symbol_error") > 0);
	assert_int_equal(counter("a", "counters/symbol_error"), 0);
	assert_int_equal(sim->fault("down a:n"), 0);
	assert_int_equal(counter("a", "counters/link_downed"), 1);
	assert_int_equal(counter("b", "counters/link_downed"), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(the_vpd_is_in_the_format_of_pci),
		TEST(the_state_follows_faults_and_queries_of_a_down_port_are_counted),
		TEST(loss_counts_at_both_ends_and_damage_at_one),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
