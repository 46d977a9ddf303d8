/* Who can reach whom, and what a host sees of itself. */
#include <fcntl.h>
#include <hwloc.h>
#include <limits.h>

#include "rig.h"
#include "sim/spec/spec.h"

#define RAILS "switch rail count=2\n"
#define ON_RAILS \
	"host a\nnic n switch=rail0 ip=192.0.2.1\nhost b\nnic n switch=rail1 ip=198.51.100.2\n"
#define IB "defaults profile=connectx-ib\n"

static void expect_silence(void)
{
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
}

static const char *read_line(const char *path)
{
	static char text[64];
	int fd = open(path, O_RDONLY);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	const char *cause = strerror(errno);

	if (fd >= 0)
		close(fd);
	if (size <= 0)
		return cause;
	text[size - 1] = '\0';
	return text;
}

static void isolated_rails_time_out_at_rtr_until_a_router_joins_them(void **state)
{
	uint64_t start;

	open_pair(VIRTUAL RAILS ON_RAILS);
	start = sim->now();
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT);
	assert_int_equal(sim->now() - start, SECOND + 300 * US);

	start_pair(VIRTUAL RAILS "router rail0 rail1\n" ON_RAILS);
	expect_transfer(&a, &b, KIB);

	open_pair(VIRTUAL RAILS "router rail0 rail1\n" ON_RAILS);
	use_gid(&a, 2);
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT); /* RoCE v1 is not routed */
}

static void a_decoy_address_in_our_subnet_is_not_reached(void **state)
{
	open_pair(VIRTUAL RAILS "router rail0 rail1\nhost a\nnic n switch=rail0 ip=192.0.2.1\n"
				"host b\nnic n switch=rail1 ip=198.51.100.2,192.0.2.2\n");
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT);
}

static void ipv6_is_routed_but_its_link_local_addresses_are_not(void **state)
{
	open_pair(VIRTUAL RAILS "router rail0 rail1\nhost a\nnic n switch=rail0 ip=2001:db8:1::1\n"
				"host b\nnic n switch=rail1 ip=2001:db8:2::1\n");
	use_gid(&a, 1);
	use_gid(&b, 1);
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT);
	use_gid(&a, 3);
	use_gid(&b, 3);
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
}

static void a_cable_joins_only_its_ends_and_both_see_it_pulled(void **state)
{
	struct rig_end other;

	start_pair(VIRTUAL TWO_HOSTS "nic m\ncable a:n b:n\n");
	expect_transfer(&a, &b, KIB);
	open_end(&other, "b", "m");
	assert_int_equal(to_rtr(&other, &a.own), ETIMEDOUT);
	assert_int_equal(sim->fault("pull a:n"), 0);
	assert_int_equal(next_event(&b), IBV_EVENT_PORT_ERR);
	assert_int_equal(next_event(&other), -1);
}

static void two_limited_members_of_a_partition_cannot_talk(void **state)
{
	start_pair(VIRTUAL IB "defaults pkeys=0x7fff,0x8012\n" TWO_HOSTS);
	expect_silence();
	a.attr.pkey_index = b.attr.pkey_index = 1;
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
}

static void infiniband_subnets_need_a_router_and_a_grh(void **state)
{
	const char *text = VIRTUAL IB RAILS "router rail0 rail1\n"
					    "host a\nnic n switch=rail0 subnet=fec0:0:0:1::\n"
					    "host b\nnic n switch=rail1 subnet=fec0:0:0:2::\n";

	start_pair(text);
	expect_silence();
	open_pair(text);
	a.attr.ah_attr.is_global = b.attr.ah_attr.is_global = 1;
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
}

static void a_small_switch_mtu_drops_only_large_packets(void **state)
{
	start_pair(VIRTUAL "switch s mtu=1024\ndefaults switch=s\n" TWO_HOSTS);
	expect_transfer(&a, &b, 1024);
	post(&a, IBV_WR_RDMA_WRITE, 1025);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
}

static void a_gid_table_has_its_holes_in_the_verbs_and_in_sysfs(void **state)
{
	static const union ibv_gid zero;
	struct ibv_gid_entry entry;
	union ibv_gid gid;

	open_pair(VIRTUAL "host a\nnic n\ngid 6 192.0.2.12 v1\ngid 7 192.0.2.12 v2 netdev=net1\n"
			  "host b\nnic n gids=none\n");
	assert_int_equal(ibv_query_gid_ex(a.context, 1, 5, &entry, 0), ENODATA);
	assert_int_equal(ibv_query_gid(a.context, 1, 5, &gid), 0);
	assert_memory_equal(&gid, &zero, sizeof(gid));
	assert_int_equal(ibv_query_gid_ex(a.context, 1, 6, &entry, 0), 0);
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V1);
	assert_int_equal(to_rtr(&b, &a.own), ENODEV);
	sim->become("a", 0);
	assert_string_equal(read_line("/sys/class/infiniband/n/ports/1/gid_attrs/types/7"),
			    "RoCE v2");
	assert_string_equal(read_line("/sys/class/infiniband/n/ports/1/gid_attrs/ndevs/7"), "net1");
	assert_string_equal(read_line("/sys/class/infiniband/n/ports/1/gid_attrs/types/5"),
			    strerror(EINVAL));
	assert_int_equal(sim->fault("address a:n gid_shift=2"), 0);
	assert_string_equal(read_line("/sys/class/infiniband/n/ports/1/gid_attrs/types/9"),
			    "RoCE v2");
	assert_string_equal(read_line("/sys/class/infiniband/n/ports/1/gid_attrs/types/7"),
			    strerror(EINVAL));
}

static void each_host_has_its_own_sysfs_name_and_page_size(void **state)
{
	char path[PATH_MAX], same[PATH_MAX];

	start_fabric(
		"fabric 1\nhost a\nnic n\n"
		"host b peermem=yes page=64K\nnic n pci=0000:c0:00.1 numa=1 pcie_width=8 bond=2\n");
	assert_int_equal(access("/sys/module/nvidia_peermem/version", F_OK), -1);
	sim->become("b", 0);
	assert_int_equal(access("/sys/module/nvidia_peermem/version", F_OK), 0);
	assert_non_null(realpath("/sys/class/infiniband/n/device", path));
	assert_memory_equal(path, "/sys/devices/pci0000:01/", 24);
	assert_string_equal(strrchr(path, '/'), "/0000:c0:00.1");
	assert_non_null(realpath("/sys/class/pci_bus/0000:c0/../../0000:c0:00.1", same));
	assert_string_equal(path, same);
	assert_string_equal(read_line("/sys/class/infiniband/n/device/numa_node"), "1");
	assert_string_equal(read_line("/sys/bus/pci/devices/0000:c0:00.1/current_link_width"), "8");
	assert_string_equal(read_line("/sys/class/net/sim0/bonding/slaves"), "sim0m0 sim0m1");
	assert_int_equal(gethostname(path, sizeof(path)), 0);
	assert_string_equal(path, "b");
	assert_int_equal(sysconf(_SC_PAGESIZE), 65536);
}

static hwloc_obj_type_t meeting_point(hwloc_topology_t topology, const char *one, const char *other)
{
	hwloc_obj_t first = hwloc_get_pcidev_by_busidstring(topology, one);
	hwloc_obj_t second = hwloc_get_pcidev_by_busidstring(topology, other);

	assert_true(first && second);
	for (; first != second; first = first->parent)
		second = second->parent;
	return first->type == HWLOC_OBJ_BRIDGE &&
			       first->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST
		       ? HWLOC_OBJ_PACKAGE
		       : first->type;
}

static void hwloc_sees_the_pci_tree_of_the_file(void **state)
{
	hwloc_topology_t topology;

	start_fabric("fabric 1\nhost a\ngpu pci=20:00.0 pcie_switch=s\nnic near pci=c0:00.0 "
		     "pcie_switch=s\n"
		     "nic beside pci=30:00.0\nnic far pci=10:00.0 numa=1\n");
	assert_int_equal(hwloc_topology_init(&topology), 0);
	hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	assert_int_equal(hwloc_topology_load(topology), 0);
	assert_int_equal(meeting_point(topology, "20:00.0", "c0:00.0"), HWLOC_OBJ_BRIDGE);
	assert_int_equal(meeting_point(topology, "20:00.0", "30:00.0"), HWLOC_OBJ_PACKAGE);
	assert_int_equal(meeting_point(topology, "20:00.0", "10:00.0"), HWLOC_OBJ_MACHINE);
	hwloc_topology_destroy(topology);
}

static void start_ready_made(const char *name)
{
	char path[PATH_MAX], *text;
	struct sim_error error;
	size_t size;

	snprintf(path, sizeof(path), "%s/src/sim/fabrics/%s.fabric", getenv("RW_SRCDIR"), name);
	text = sim_read_file(path, &size, &error);
	assert_non_null(text);
	start_fabric(text);
	free(text);
}

static void on_hgx_every_rail_reaches_the_others_and_storage_only_itself(void **state)
{
	start_ready_made("hgx");
	for (int n = 0; n < 10; n++) {
		char nic[24];

		snprintf(nic, sizeof(nic), "mlx5_%d", n);
		open_end(&a, "node0", n < 8 ? "mlx5_5" : "mlx5_8");
		open_end(&b, "node1", nic);
		a.attr.timeout = 0;
		connect_ends(&a, &b);
		expect_transfer(&a, &b, KIB);
	}
	start_ready_made("hgx");
	open_end(&a, "node0", "mlx5_0");
	open_end(&b, "node1", "mlx5_8");
	assert_int_equal(to_rtr(&a, &b.own), ETIMEDOUT);
}

/* NCCL fuses NICs whose switches' addresses differ only in the last character. */
static void switches_differ_by_more_than_their_function(void **state)
{
	char switches[40][16];

	start_fabric("fabric 1\nhost a\nnic n39 pci=0000:08:00.0\nnic n{n} count=39\n");
	for (int n = 0; n < 40; n++) {
		char link[PATH_MAX], path[PATH_MAX];

		snprintf(link, sizeof(link), "/sys/class/infiniband/n%d/device", n);
		assert_non_null(realpath(link, path));
		assert_int_equal(sscanf(path, "/sys/devices/%*[^/]/%*[^/]/%10s", switches[n]), 1);
		assert_string_not_equal(switches[n], "0000:08:00");
		for (int other = 0; other < n; other++)
			assert_string_not_equal(switches[n], switches[other]);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(isolated_rails_time_out_at_rtr_until_a_router_joins_them),
		TEST(a_decoy_address_in_our_subnet_is_not_reached),
		TEST(ipv6_is_routed_but_its_link_local_addresses_are_not),
		TEST(a_cable_joins_only_its_ends_and_both_see_it_pulled),
		TEST(two_limited_members_of_a_partition_cannot_talk),
		TEST(infiniband_subnets_need_a_router_and_a_grh),
		TEST(a_small_switch_mtu_drops_only_large_packets),
		TEST(a_gid_table_has_its_holes_in_the_verbs_and_in_sysfs),
		TEST(each_host_has_its_own_sysfs_name_and_page_size),
		TEST(hwloc_sees_the_pci_tree_of_the_file),
		TEST(on_hgx_every_rail_reaches_the_others_and_storage_only_itself),
		TEST(switches_differ_by_more_than_their_function),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
