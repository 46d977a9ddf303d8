/* The PCIe link and ACS, read from a made-up sysfs: root port, switch, NIC. */
#include <endian.h>
#include <ftw.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "cli/doctor/pcie.h"

#define ROOT_PORT "pci0000:00/0000:00:01.0"
#define UPSTREAM ROOT_PORT "/0000:01:00.0"
#define DOWNSTREAM UPSTREAM "/0000:02:00.0"
#define NIC DOWNSTREAM "/0000:03:00.0"

#define UNPRIVILEGED_BYTES 64

static char top[PATH_MAX];

static void write_file(const char *path, const void *data, size_t size)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(data, 1, size, file), size);
	fclose(file);
}

/* Error reporting comes first in the list of extended capabilities, then ACS. */
static void write_config(const char *path, uint32_t acs_control, size_t size)
{
	uint32_t config[PCI_CFG_SPACE_EXP_SIZE / 4] = {
		[0x100 / 4] = htole32(PCI_EXT_CAP_ID_ERR | 0x220u << 20),
		[0x220 / 4] = htole32(PCI_EXT_CAP_ID_ACS),
		[0x224 / 4] = htole32(acs_control << 16 | 0x7f),
	};

	write_file(path, config, size);
}

static int make_tree(void **state)
{
	snprintf(top, sizeof(top), "%s/railweave-pcie-XXXXXX", P_tmpdir);
	if (!mkdtemp(top) || chdir(top) || mkdir("pci0000:00", 0700) || mkdir(ROOT_PORT, 0700) ||
	    mkdir(UPSTREAM, 0700) || mkdir(DOWNSTREAM, 0700) || mkdir(NIC, 0700))
		return -1;
	write_config(ROOT_PORT "/config", PCI_ACS_RR, PCI_CFG_SPACE_EXP_SIZE);
	write_config(UPSTREAM "/config", 0, PCI_CFG_SPACE_EXP_SIZE);
	write_config(DOWNSTREAM "/config", 0, PCI_CFG_SPACE_EXP_SIZE);
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static int remove_tree(void **state)
{
	return chdir("/") || nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct rw_pcie read_nic(void)
{
	struct rw_pcie pcie;

	rw_pcie_read("./" NIC, &pcie);
	return pcie;
}

static void the_link_is_read_as_the_kernel_prints_it(void **state)
{
	struct rw_pcie pcie;

	write_file(NIC "/current_link_width", "8\n", 2);
	write_file(NIC "/max_link_width", "16\n", 3);
	write_file(NIC "/current_link_speed", "16.0 GT/s PCIe\n", 15);
	pcie = read_nic();
	assert_int_equal(pcie.lanes, 8);
	assert_int_equal(pcie.card.lanes, 16);
	assert_int_equal((int)rw_pcie_capacity(&pcie) / 1000, 126);
}

static void a_virtual_function_has_no_link(void **state)
{
	write_file(NIC "/current_link_width", "63\n", 3);
	assert_int_equal(read_nic().lanes, 0);
}

static void acs_on_the_root_port_alone_does_not_count(void **state)
{
	assert_true(read_nic().acs_known);
	assert_string_equal(read_nic().acs_bridge, "");
}

static void a_switch_port_that_redirects_is_named(void **state)
{
	write_config(DOWNSTREAM "/config", PCI_ACS_SV | PCI_ACS_RR, PCI_CFG_SPACE_EXP_SIZE);
	assert_string_equal(read_nic().acs_bridge, "0000:02:00.0");
}

static void without_privilege_acs_is_unknown(void **state)
{
	write_config(DOWNSTREAM "/config", PCI_ACS_RR, UNPRIVILEGED_BYTES);
	assert_false(read_nic().acs_known);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_tree, remove_tree)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_link_is_read_as_the_kernel_prints_it),
		TEST(a_virtual_function_has_no_link),
		TEST(acs_on_the_root_port_alone_does_not_count),
		TEST(a_switch_port_that_redirects_is_named),
		TEST(without_privilege_acs_is_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
