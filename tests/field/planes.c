/* Fused devices whose ports lie on several planes. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

int field_plane_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(planes_order_the_members_of_a_fused_device),
		cmocka_unit_test(planes_and_rails_are_those_of_nccl_2_32),
	};

	return cmocka_run_group_tests_name("planes", tests, NULL, NULL);
}
