/* Fused devices whose ports lie on several planes. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "field/field.h"

#define FIRST_NCCL_THAT_SORTS 23200
#define FUSED_DEVICES 3

static void fuse_and_list(struct end *end)
{
	static const int groups[FUSED_DEVICES][3] = { { 0, 1, 2 }, { 3, 2, 1 }, { 4, 0, 3 } };
	int device;

	for (int i = 0; i < FUSED_DEVICES; i++)
		check_ok(rw_net_fuse(&end->net, groups[i], 3, &device));
	field_note_devices(end);
}

/* One line for each device. The caller frees it. */
static char *describe_devices(const char *plugin, const char *env)
{
	char *text = NULL;
	size_t size;
	FILE *out;

	scene_run(&(struct scene){
		.fabric = "fabric 1\nhost h\nnic a pci=0000:30:00.0\nnic b pci=0000:30:00.1 "
			  "rate=200G\n"
			  "nic c pci=0000:10:00.0\nnic d pci=0000:20:00.0 rate=100G\n"
			  "nic e pci=0000:20:00.1\n",
		.plugin = plugin,
		.env = env,
		.ends = 1,
		.body = fuse_and_list });
	out = open_memstream(&text, &size);
	for (int i = 0; i < 5 + FUSED_DEVICES; i++) {
		const struct field_device *device = field_device(i);
		const struct nccl_props_v12 *props = &device->props;

		fprintf(out, "%s at %s port %d guid %" PRIx64 " speed %d rail %d plane %#x of",
			device->name, device->pci, props->port, props->guid, props->speed,
			props->rail_id, props->plane_id);
		for (int member = 0; member < props->vprops.ndevs; member++)
			fprintf(out, " %d", props->vprops.devs[member]);
		fputc('\n', out);
	}
	fclose(out);
	return text;
}

#define PLANES "NCCL_IB_HCA==a::0:1,b::0:0,c::0:1,d::1:7,e"

static void planes_order_the_members_of_a_fused_device(void **state)
{
	free(describe_devices(NULL, PLANES));
	assert_string_equal(field_names(), "c d e a b e+c+d e+a+d b+c+a");
	assert_int_equal(field_device(7)->props.vprops.devs[0], 4);
	assert_int_equal(field_device(7)->props.rail_id, 0);
	assert_string_equal(field_device(7)->pci, "0000:30:00.0");

	free(describe_devices(NULL, PLANES " NCCL_IB_SORT_MERGE_NICS=0"));
	assert_string_equal(field_names(), "c d e a b c+d+e a+e+d b+c+a");
}

/* RW_NCCL_LIB names a libnccl other than the installed one. */
static void planes_and_rails_are_those_of_nccl_2_32(void **state)
{
	static const char *const settings[] = {
		"",
		PLANES,
		PLANES " NCCL_IB_SORT_MERGE_NICS=0",
		PLANES " NCCL_IB_RAIL_POLICY=CX9:ALT",
		"NCCL_IB_DEVICE_PCI_ORDER=0",
		"NCCL_IB_HCA=a::2,b::2,c::2,d:::3,e:::3 NCCL_IB_DEVICE_PCI_ORDER=0",
	};
	const char *library = getenv("RW_NCCL_LIB");
	struct rw_net_error error;
	struct rw_net nccl;
	char which[PATH_MAX];

	snprintf(which, sizeof(which), "nccl%s%s", library ? ":" : "", library ? library : "");
	if (test_sanitized() || rw_net_load(which, 0, &nccl, &error) ||
	    nccl.nccl_version < FIRST_NCCL_THAT_SORTS)
		skip();
	for (size_t i = 0; i < RW_ARRAY_SIZE(settings); i++) {
		char *theirs = describe_devices(which, settings[i]);
		char *ours = describe_devices(NULL, settings[i]);

		assert_string_equal(ours, theirs);
		free(ours);
		free(theirs);
	}
}

struct pairing {
	const char *fabric;
	const char *env;
	int members[2];
	const char *pairs; /* every one that is to carry data, as "a:p0:1>b:p0:1 " */
};

static int count_pairs(const char *pairs)
{
	int count = 0;

	for (; *pairs; pairs++)
		count += *pairs == '>';
	return count;
}

/* Fails at a pair that is not expected. */
static bool every_pair_carries_data(void *arg)
{
	struct end *end = arg;
	const struct pairing *pairing = end->arg;
	struct rw_sim_qp_info qp;
	int carrying = 0;

	for (uint32_t cursor = 0; !end->sim->next_qp(&cursor, &qp);) {
		char pair[sizeof(qp.port) + sizeof(qp.peer) + 2];

		if (qp.process != getpid() || qp.bytes_sent < 64 * RW_KIB)
			continue;
		snprintf(pair, sizeof(pair), "%s>%s ", qp.port, qp.peer);
		check(strstr(pairing->pairs, pair), "data goes %s", pair);
		carrying++;
	}
	return carrying == count_pairs(pairing->pairs);
}

static void send_over_fused_ports(struct end *end)
{
	const struct pairing *pairing = end->arg;
	const int members = pairing->members[end->rank];
	struct side side = side_open(end, members > 1 ? device_fuse(end, 0, members) : 0);
	struct stream *stream =
		stream_new(&side, &(struct traffic){ .slot = RW_MIB, .least = RW_MIB, .depth = 2 });

	check_ok(stream_run_until(stream, every_pair_carries_data, end));
	if (end->rank == 0)
		assert_int_equal(sim_count(end, NULL).create_qp, count_pairs(pairing->pairs));
	barrier(end);
	stream_free(stream);
	side_close(&side);
}

static void expect_pairs(const struct pairing *pairing)
{
	scene_run(&(struct scene){ .fabric = pairing->fabric,
				   .env = pairing->env,
				   .body = send_over_fused_ports,
				   .arg = pairing });
	expect_warnings(ANY_END, "", 0);
}

#define TWO_PLANES "fabric 1\nswitch plane{n} count=2\n"
#define ROUTER "router plane0 plane1\n"
#define PORT(name, function, plane, address) \
	"nic " name " pci=0000:10:00." #function " switch=plane" #plane " " address "\n"
#define CROSSED(a0, a1, b0, b1)                                                              \
	"host a\n" PORT("p0", 0, 0, a0) PORT("p1", 1, 1, a1) "host b\n" PORT("p1", 0, 1, b1) \
		PORT("p0", 1, 0, b0)
#define A_SUBNET_FOR_EACH_PLANE \
	CROSSED("ip=192.0.2.1/24", "ip=198.51.100.1/24", "ip=192.0.2.2/24", "ip=198.51.100.2/24")
#define A_SUBNET_FOR_EACH_PORT \
	CROSSED("ip=198.18.0.1/24", "ip=198.18.1.1/24", "ip=198.18.2.1/24", "ip=198.18.3.1/24")
#define NUMBERED "NCCL_IB_HCA==p0:1:0:0,p1:1:0:1"
#define UNSORTED " NCCL_IB_SORT_MERGE_NICS=0"
#define STRAIGHT "a:p0:1>b:p0:1 a:p1:1>b:p1:1 "

/* F40: which of a card's functions comes first differs between the hosts. */
static void f40_members_of_one_plane_are_paired(void **state)
{
	expect_pairs(&(struct pairing){
		TWO_PLANES ROUTER A_SUBNET_FOR_EACH_PLANE, NUMBERED, { 2, 2 }, STRAIGHT });
}

static void f40_planes_are_paired_in_any_order_and_with_no_router(void **state)
{
	expect_pairs(&(struct pairing){
		TWO_PLANES ROUTER A_SUBNET_FOR_EACH_PORT, NUMBERED UNSORTED, { 2, 2 }, STRAIGHT });
	expect_pairs(&(struct pairing){
		TWO_PLANES A_SUBNET_FOR_EACH_PLANE, NUMBERED UNSORTED, { 2, 2 }, STRAIGHT });
}

static void f40_with_no_plane_numbers_those_that_share_a_subnet_are(void **state)
{
	static const char *const fabrics[] = {
		TWO_PLANES ROUTER A_SUBNET_FOR_EACH_PLANE,
		TWO_PLANES A_SUBNET_FOR_EACH_PLANE,
		TWO_PLANES "defaults profile=connectx-ib\n" CROSSED(
			"subnet=fe80:0:0:1::", "subnet=fe80:0:0:2::", "subnet=fe80:0:0:1::",
			"subnet=fe80:0:0:2::"),
		TWO_PLANES "defaults profile=connectx-ib\n" CROSSED(
			"subnet=fe80::", "subnet=fec0::", "subnet=fe80::", "subnet=fec0::"),
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(fabrics); i++)
		expect_pairs(&(struct pairing){ fabrics[i], NULL, { 2, 2 }, STRAIGHT });
}

static void f40_with_neither_they_are_paired_by_position(void **state)
{
	static const char fabric[] = TWO_PLANES ROUTER A_SUBNET_FOR_EACH_PORT;

	expect_pairs(&(struct pairing){ fabric, NULL, { 2, 2 }, "a:p0:1>b:p1:1 a:p1:1>b:p0:1 " });
	expect_pairs(&(struct pairing){ fabric, NULL, { 1, 2 }, "a:p0:1>b:p1:1 a:p0:1>b:p0:1 " });
}

static void f40_a_routed_port_in_a_subnet_of_its_own_is_still_used(void **state)
{
	expect_pairs(&(struct pairing){
		TWO_PLANES ROUTER "host a\n" PORT("p0", 0, 0, "ip=192.0.2.1/24")
			PORT("p1", 1, 1, "ip=198.51.100.1/24") "host b\n" PORT(
				"p0", 0, 0, "ip=192.0.2.2/24") PORT("q0", 1, 0, "ip=192.0.2.3/24"),
		NULL,
		{ 2, 2 },
		"a:p0:1>b:p0:1 a:p0:1>b:q0:1 a:p1:1>b:p0:1 " });
}

static void f40_unequal_devices_stay_on_their_planes(void **state)
{
	static const struct pairing cases[] = {
		{ TWO_PLANES A_SUBNET_FOR_EACH_PLANE, NUMBERED, { 1, 2 }, "a:p0:1>b:p0:1 " },
		{ TWO_PLANES ROUTER A_SUBNET_FOR_EACH_PORT, NUMBERED, { 2, 1 }, "a:p1:1>b:p1:1 " },
		{ TWO_PLANES A_SUBNET_FOR_EACH_PLANE PORT("q1", 2, 1, "ip=198.51.100.3/24"),
		  NULL,
		  { 2, 3 },
		  STRAIGHT "a:p1:1>b:q1:1 " },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++)
		expect_pairs(&cases[i]);
}

int field_plane_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(planes_order_the_members_of_a_fused_device),
		cmocka_unit_test(planes_and_rails_are_those_of_nccl_2_32),
		cmocka_unit_test(f40_members_of_one_plane_are_paired),
		cmocka_unit_test(f40_planes_are_paired_in_any_order_and_with_no_router),
		cmocka_unit_test(f40_with_no_plane_numbers_those_that_share_a_subnet_are),
		cmocka_unit_test(f40_with_neither_they_are_paired_by_position),
		cmocka_unit_test(f40_a_routed_port_in_a_subnet_of_its_own_is_still_used),
		cmocka_unit_test(f40_unequal_devices_stay_on_their_planes),
	};

	return cmocka_run_group_tests_name("planes", tests, NULL, NULL);
}
