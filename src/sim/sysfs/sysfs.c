#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "sim/sysfs/tree.h"

#define SWITCH_BUS 8 /* the buses below are the NUMA nodes' roots */

#define VPD_NAME 0x82
#define VPD_READ_ONLY 0x90
#define VPD_END 0x78

/* A folder being written. After an error it writes nothing more. */
struct tree {
	char top[PATH_MAX / 2], at[PATH_MAX / 4];
	int err;
};

static SIM_PRINTF(2, 3) void go_to(struct tree *tree, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(tree->at, sizeof(tree->at), format, args);
	va_end(args);
}

static void full_path(const struct tree *tree, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s/%.255s", tree->top, tree->at, name);
}

static void make_parents(char *path)
{
	char *slash = strrchr(path, '/');

	if (!slash || slash == path)
		return;
	*slash = '\0';
	if (mkdir(path, 0700) && errno == ENOENT) {
		make_parents(path);
		mkdir(path, 0700);
	}
	*slash = '/';
}

static void put_bytes(struct tree *tree, const char *name, const void *bytes, size_t size)
{
	char path[PATH_MAX];
	int fd;

	if (tree->err)
		return;
	full_path(tree, name, path);
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0) {
		make_parents(path);
		fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	}

	/* Written over, then cut, so that a reader never finds it empty. */
	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size || ftruncate(fd, (off_t)size))
		tree->err = errno ? -errno : -ENOSPC;
	if (fd >= 0)
		close(fd);
}

static SIM_PRINTF(3, 4) void put(struct tree *tree, const char *name, const char *format, ...)
{
	char text[256];
	va_list args;
	size_t size;

	va_start(args, format);
	vsnprintf(text, sizeof(text) - 1, format, args);
	va_end(args);
	size = strlen(text);
	text[size++] = '\n';
	put_bytes(tree, name, text, size);
}

/* A relative link, as in the real one. The target is given from the top. */
static void put_link(struct tree *tree, const char *name, const char *target)
{
	char path[PATH_MAX], relative[PATH_MAX];
	size_t length = (size_t)sprintf(relative, "../");

	for (const char *at = strchr(tree->at, '/'); at; at = strchr(at + 1, '/'))
		length += (size_t)sprintf(relative + length, "../");
	snprintf(relative + length, sizeof(relative) - length, "%s", target);
	full_path(tree, name, path);
	make_parents(path);
	if (!tree->err && symlink(relative, path) && errno != EEXIST)
		tree->err = -errno;
}

static void function_path(const struct sim_function *function, unsigned levels,
			  char out[SIM_PCI_PATH_MAX])
{
	int length = sprintf(out, "sys/devices/pci0000:%02x", function->pci->numa);
	char text[SIM_PCI_TEXT];

	for (unsigned i = 0; i < levels; i++)
		length += sprintf(out + length, "/%s",
				  sim_pci_text(i < SIM_BRIDGE_LEVELS ? function->bridges[i]
								     : function->address,
					       text));
}

/* A bridge's configuration space, with one extended capability: access control services. */
static void put_bridge_config(struct tree *tree, bool acs)
{
	const uint8_t config[0x108] = {
		[0x00] = 0x00,  0x10, 0x30, 0xc0, /* vendor and device */
		[0x0a] = 0x04,  0x06,             /* class */
		[0x0e] = 0x01,                    /* header type */
		[0x100] = 0x0d, 0x00, 0x01, 0x00, 0x1f, 0x00, acs ? 0x1d : 0x00,
	};

	put_bytes(tree, "config", config, sizeof(config));
}

static uint8_t *add_vpd_tag(uint8_t *at, uint8_t tag, size_t length)
{
	*at++ = tag;
	*at++ = (uint8_t)length;
	*at++ = (uint8_t)(length >> 8);
	return at;
}

/* Vital product data: a name, then a read-only section with the text and the checksum. */
static void put_vpd(struct tree *tree, const struct sim_nic_spec *nic)
{
	size_t name = strlen(nic->profile.name), text = strlen(nic->vpd);
	uint8_t vpd[SIM_NAME_MAX + SIM_VPD_MAX + 16], *at, sum = 0;

	at = mempcpy(add_vpd_tag(vpd, VPD_NAME, name), nic->profile.name, name);
	at = add_vpd_tag(at, VPD_READ_ONLY, 3 + text + 4);
	at = mempcpy(at, (uint8_t[]){ 'V', 'A', (uint8_t)text }, 3);
	at = mempcpy(at, nic->vpd, text);
	at = mempcpy(at, (uint8_t[]){ 'R', 'V', 1 }, 3);
	for (const uint8_t *byte = vpd; byte < at; byte++)
		sum += *byte;
	*at++ = (uint8_t)-sum;
	*at++ = VPD_END;
	put_bytes(tree, "vpd", vpd, (size_t)(at - vpd));
}

/*
 * NCCL finds a device or a bridge as /sys/class/pci_bus/BUS/../../ADDRESS. A fabric file may put a
 * device on a root's bus, so every bus leads to one folder that links to them all.
 */
static void put_pci_bus(struct tree *tree, const char *address, const char *path)
{
	char bus[SIM_PCI_TEXT], target[SIM_PCI_PATH_MAX];

	snprintf(bus, sizeof(bus), "%.*s", (int)(strrchr(address, ':') - address), address);
	snprintf(target, sizeof(target), "sys/pci-buses/pci_bus/%s", bus);
	go_to(tree, "sys/pci-buses");
	put_link(tree, address, path);
	go_to(tree, "%s", target);
	put(tree, "cpuaffinity", "ffffffff");
	go_to(tree, "sys/class/pci_bus");
	put_link(tree, bus, target);
}

static void put_pci_node(struct tree *tree, const struct sim_function *function, unsigned level)
{
	bool bridge = level < SIM_BRIDGE_LEVELS;
	const struct sim_pci *pci = function->pci;
	char path[SIM_PCI_PATH_MAX], text[SIM_PCI_TEXT];

	function_path(function, level + 1, path);
	go_to(tree, "%s", path);
	put(tree, "class", "0x%06x", bridge ? 0x060400 : function->class);
	put(tree, "vendor", "0x%04x", bridge ? 0x1000 : function->vendor);
	put(tree, "device", "0x%04x", bridge ? 0xc030 : function->part);
	put(tree, "subsystem_vendor", "0x0000");
	put(tree, "subsystem_device", "0x0000");
	put_link(tree, "subsystem", "sys/bus/pci");
	put(tree, "numa_node", "%u", pci->numa);
	put(tree, "max_link_speed", "32.0 GT/s PCIe");
	put(tree, "max_link_width", "16");
	put(tree, "current_link_speed", "%u.0 GT/s PCIe", bridge ? 32 : pci->speed);
	put(tree, "current_link_width", "%u", bridge ? 16 : pci->width);
	if (bridge)
		put_bridge_config(tree, pci->acs && level == SIM_BRIDGE_LEVELS - 1);
	else if (function->nic && function->nic->vpd[0])
		put_vpd(tree, function->nic);
	go_to(tree, "sys/bus/pci/devices");
	put_link(tree, sim_pci_text(bridge ? function->bridges[level] : function->address, text),
		 path);
	put_pci_bus(tree, text, path);
}

static void put_functions(struct tree *tree, const struct sim_function *functions, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		unsigned shared = 0;

		for (uint32_t k = 0; k < i; k++) {
			while (shared < SIM_BRIDGE_LEVELS &&
			       functions[k].bridges[shared] == functions[i].bridges[shared])
				shared++;
		}
		for (unsigned level = shared; level <= SIM_BRIDGE_LEVELS; level++)
			put_pci_node(tree, &functions[i], level);
		go_to(tree, "sys/devices/system/node/node%u", functions[i].pci->numa);
		put(tree, "cpumap", "ffffffff");
	}
}

static void add_function(struct sim_function *functions, uint32_t *count, struct sim_function added)
{
	if (added.address != SIM_NONE)
		functions[(*count)++] = added;
}

static uint32_t free_bus(const struct sim_function *functions, uint32_t count, uint32_t bus)
{
	for (uint32_t i = 0; i < count; i++) {
		if (functions[i].address >> 8 == bus)
			return free_bus(functions, count, bus + 1);
	}
	return bus;
}

/* The nth bridge on a bus. Functions are used only when the 32 devices are. */
static uint32_t nth_on_bus(uint32_t bus, uint32_t n)
{
	return bus << 8 | n % 32 << 3 | n / 32 % 8;
}

/* NCCL takes switches that differ only by function for one card, so each has buses of its own. */
static void number_bridges(struct sim_function *functions, uint32_t count)
{
	uint32_t bus = SWITCH_BUS - 1, root_ports[SIM_MAX_NUMA] = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		struct sim_function *function = &functions[i];
		const struct sim_function *neighbour = NULL, *same_card = NULL;
		uint32_t numa = function->pci->numa, before = 0;

		for (const struct sim_function *other = functions; other < function; other++) {
			if (strcmp(other->pci->label, function->pci->label) != 0)
				continue;
			neighbour = other;
			before++;
			if (other->address >> 8 == function->address >> 8)
				same_card = other;
		}
		if (neighbour) {
			memcpy(function->bridges, neighbour->bridges, sizeof(function->bridges));
			function->bridges[2] =
				same_card ? same_card->bridges[2]
					  : nth_on_bus(neighbour->bridges[2] >> 8, before);
			continue;
		}
		function->bridges[0] = nth_on_bus(numa, ++root_ports[numa]);
		for (unsigned level = 1; level < SIM_BRIDGE_LEVELS; level++) {
			bus = free_bus(functions, count, bus + 1);
			function->bridges[level] = bus << 8;
		}
	}
}

static uint32_t list_functions(const struct sim_spec *spec, const struct sim_host_spec *host,
			       struct sim_function *functions)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < host->nic_count; i++) {
		const struct sim_nic_spec *nic = &spec->nics[host->first_nic + i];
		bool ib = spec->ports[nic->first_port].link == SIM_LINK_IB;
		struct sim_function function = { .pci = &nic->pci,
						 .nic = nic,
						 .address = nic->pci.address,
						 .vendor = nic->profile.vendor,
						 .part = nic->profile.part,
						 .class = ib ? 0x020700 : 0x020000 };

		add_function(functions, &count, function);
		function.pci = &nic->direct;
		function.nic = NULL;
		function.address = nic->direct.address;
		function.class = 0x080100;
		add_function(functions, &count, function);
	}
	for (uint32_t i = 0; i < host->gpu_count; i++) {
		const struct sim_pci *pci = &spec->gpus[host->first_gpu + i].pci;

		add_function(functions, &count,
			     (struct sim_function){ .pci = pci,
						    .address = pci->address,
						    .vendor = 0x10de,
						    .part = 0x20b2,
						    .class = 0x030200 });
	}
	number_bridges(functions, count);
	return count;
}

static void put_gid(struct tree *tree, const struct sim_port_spec *port, uint32_t index)
{
	char type[32], netdev[32], path[PATH_MAX];

	sprintf(type, "gid_attrs/types/%u", index);
	sprintf(netdev, "gid_attrs/ndevs/%u", index);
	for (const struct sim_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
		if (gid->index != index)
			continue;
		put(tree, type, gid->type == SIM_GID_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (gid->netdev[0])
			put(tree, netdev, "%s", gid->netdev);
		return;
	}
	full_path(tree, type, path);
	if (!unlink(path)) {
		full_path(tree, netdev, path);
		unlink(path);
	}
}

static void put_port(struct tree *tree, const struct sim_spec *spec,
		     const struct sim_port_spec *port)
{
	static const char *const states[] = { "4: ACTIVE", "1: DOWN", "2: INIT" };

	go_to(tree, "sys/class/infiniband/%s/ports/%u", spec->nics[port->nic].name, port->number);
	put(tree, "state", "%s", states[port->state]);
	put(tree, "link_layer", port->link == SIM_LINK_IB ? "InfiniBand" : "Ethernet");
	put(tree, "lid", "0x%x", port->lid);
	for (uint32_t i = 0; i < port->gid_table; i++)
		put_gid(tree, port, i);
	if (port->link == SIM_LINK_IB)
		return;
	go_to(tree, "sys/class/net/%s", port->netdev);
	put(tree, "operstate", port->state == SIM_PORT_DOWN ? "down" : "up");
}

static void put_counters(struct tree *tree, const struct sim_spec *spec,
			 const struct sim_port_spec *port, const uint64_t *values)
{
	static const char *const files[SIM_NIC_COUNTERS] = {
		[SIM_SYMBOL_ERROR] = "counters/symbol_error",
		[SIM_PORT_RCV_ERRORS] = "counters/port_rcv_errors",
		[SIM_LINK_DOWNED] = "counters/link_downed",
		[SIM_PACKET_SEQ_ERR] = "hw_counters/packet_seq_err",
		[SIM_OUT_OF_SEQUENCE] = "hw_counters/out_of_sequence",
		[SIM_LOCAL_ACK_TIMEOUT_ERR] = "hw_counters/local_ack_timeout_err",
	};

	go_to(tree, "sys/class/infiniband/%s/ports/%u", spec->nics[port->nic].name, port->number);
	for (unsigned i = 0; i < SIM_NIC_COUNTERS; i++)
		put(tree, files[i], "%" PRIu64, values[i]);
}

static void put_netdev(struct tree *tree, const struct sim_port_spec *port)
{
	char members[256] = "";
	int length = 0;

	go_to(tree, "sys/class/net/%s", port->netdev);
	put(tree, "mtu", "%u", port->mtu == 4096 ? 9000 : port->mtu + 476);
	put(tree, "speed", "%" PRIu64, port->rate / 1000000 * port->bond);
	if (port->bond == 1)
		return;
	for (uint32_t i = 0; i < port->bond; i++)
		length += sprintf(members + length, "%s%sm%u", i ? " " : "", port->netdev, i);
	put(tree, "bonding/slaves", "%s", members);
	put(tree, "bonding/mode", "802.3ad 4");
}

/* Only a port that verbs cannot be asked about has its first GID here. */
static void put_first_gid(struct tree *tree, const struct sim_port_spec *port)
{
	const uint8_t *raw = port->gid_count ? port->gids[0].raw : (const uint8_t[16]){ 0 };
	char text[48];
	int length = 0;

	for (int i = 0; i < 16; i += 2)
		length += sprintf(text + length, "%s%02x%02x", i ? ":" : "", raw[i], raw[i + 1]);
	put(tree, "gids/0", "%s", text);
}

static void put_unlisted(struct tree *tree, const struct sim_spec *spec,
			 const struct sim_nic_spec *nic)
{
	uint32_t on_host = (uint32_t)(nic - spec->nics) - spec->hosts[nic->host].first_nic;
	char name[32];

	sprintf(name, "uverbs%u", on_host);
	go_to(tree, "sys/class/infiniband_verbs/%s", name);
	put(tree, "ibdev", "%s", nic->name);
	go_to(tree, "dev/infiniband");
	if (nic->has_node)
		put_bytes(tree, name, "", 0);
	for (uint32_t i = 0; i < nic->port_count; i++) {
		go_to(tree, "sys/class/infiniband/%s/ports/%u", nic->name, i + 1);
		put_first_gid(tree, &spec->ports[nic->first_port + i]);
	}
}

static void put_nic(struct tree *tree, const struct sim_spec *spec, const struct sim_nic_spec *nic)
{
	static const char *const types[] = { "1: CA", "4: RNIC", "6: usNIC UDP", "7: unspecified" };

	if (!nic->has_provider || !nic->has_node)
		put_unlisted(tree, spec, nic);
	go_to(tree, "sys/class/infiniband/%s", nic->name);
	put(tree, "node_type", "%s", types[nic->transport]);
	put(tree, "board_id", "railweave-sim-%s", nic->profile.name);
	for (uint32_t i = 0; i < nic->port_count; i++) {
		const struct sim_port_spec *port = &spec->ports[nic->first_port + i];

		put_port(tree, spec, port);
		if (sim_shows_counters(spec))
			put_counters(tree, spec, port, (uint64_t[SIM_NIC_COUNTERS]){ 0 });
		if (port->link != SIM_LINK_IB)
			put_netdev(tree, port);
	}
}

static void link_nics(struct tree *tree, const struct sim_function *functions, uint32_t count)
{
	for (const struct sim_function *function = functions; function < functions + count;
	     function++) {
		char path[SIM_PCI_PATH_MAX];

		if (!function->nic)
			continue;
		function_path(function, SIM_BRIDGE_LEVELS + 1, path);
		go_to(tree, "sys/class/infiniband/%s", function->nic->name);
		put_link(tree, "device", path);
		go_to(tree, "%s", path);
		sprintf(path, "sys/bus/pci/drivers/%s", function->nic->profile.driver);
		put_link(tree, "driver", path);
	}
}

static void put_hwloc(struct tree *tree, const struct sim_function *functions, uint32_t count)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = sim_must(open_memstream(&text, &size));

	sim_write_hwloc(out, functions, count);
	fclose(out);
	go_to(tree, ".");
	put_bytes(tree, &SIM_HWLOC_FILE[1], text, size);
	free(text);
}

static void print_route(FILE *out, const char *netdev, uint32_t address, uint32_t mask)
{
	fprintf(out, "%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X\t0\t0\t0\n", netdev, address & mask,
		mask);
}

/* Each IPv4 subnet, and a default route for a port that a router serves. */
static void print_routes(FILE *out, const struct sim_spec *spec, const struct sim_port_spec *port)
{
	for (const struct sim_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
		uint32_t address;

		if (gid->type != SIM_GID_V2 || !sim_gid_is_ipv4(gid->raw))
			continue;
		memcpy(&address, gid->raw + 12, sizeof(address));
		print_route(out, port->netdev, address,
			    htonl((uint32_t)(UINT64_MAX << sim_min(128 - gid->prefix, 32))));
	}
	if (port->attached != SIM_NONE && spec->switches[port->attached].router != SIM_NONE)
		print_route(out, port->netdev, 0, 0);
}

static void put_routes(struct tree *tree, const struct sim_spec *spec,
		       const struct sim_host_spec *host)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = sim_must(open_memstream(&text, &size));

	fputs("Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT\n",
	      out);
	for (uint32_t i = 0; i < host->nic_count; i++) {
		const struct sim_nic_spec *nic = &spec->nics[host->first_nic + i];

		for (uint32_t k = 0; k < nic->port_count; k++)
			print_routes(out, spec, &spec->ports[nic->first_port + k]);
	}
	fclose(out);
	go_to(tree, "proc/net");
	put_bytes(tree, "route", text, size);
	put(tree, "fib_trie", "Main:");
	free(text);
}

/* The folder's name is random, so no two hosts or runs share one. */
static void put_boot_id(struct tree *tree)
{
	uint64_t id = 0;

	for (const char *at = tree->top; *at; at++)
		id = sim_mix(id + (unsigned char)*at);
	put(tree, &SIM_BOOT_ID_FILE[1], "%08x-%04x-4%03x-8000-%012" PRIx64, (unsigned)(id >> 32),
	    (unsigned)(id >> 16 & 0xffff), (unsigned)(id & 0xfff), sim_mix(id) >> 16);
}

static int write_host(const char *folder, const struct sim_spec *spec, uint32_t index)
{
	const struct sim_host_spec *host = &spec->hosts[index];
	struct sim_function *functions =
		sim_zalloc(2 * host->nic_count + host->gpu_count, sizeof(*functions));
	uint32_t count = list_functions(spec, host, functions);
	struct tree tree = { .err = 0 };
	char path[PATH_MAX], number[16];
	size_t length;

	snprintf(tree.top, sizeof(tree.top), "%s/hosts/%u", folder, index);
	put_hwloc(&tree, functions, count);
	put(&tree, "hostname", "%s", host->name);
	put_boot_id(&tree);
	put(&tree, "sys/class/infiniband_verbs/abi_version", "6");
	if (host->memlock == SIM_NEVER)
		put(&tree, &SIM_UNLIMITED_MEMLOCK_FILE[1], "1");
	if (host->peermem)
		put(&tree, "sys/module/nvidia_peermem/version", "580.0");
	put_functions(&tree, functions, count);
	for (uint32_t i = 0; i < host->nic_count; i++)
		put_nic(&tree, spec, &spec->nics[host->first_nic + i]);
	link_nics(&tree, functions, count);
	put_routes(&tree, spec, host);
	free(functions);

	length = (size_t)snprintf(path, sizeof(path), "%s/hosts/%s", folder, host->name);
	for (size_t i = length - strlen(host->name); i < length; i++)
		path[i] = (char)tolower((unsigned char)path[i]);
	sprintf(number, "%u", index);
	return tree.err ? tree.err : symlink(number, path) ? -errno : 0;
}

int sim_sysfs_write(const char *folder, const struct sim_spec *spec)
{
	int err = 0;

	for (uint32_t i = 0; i < spec->host_count && !err; i++)
		err = write_host(folder, spec, i);
	return err;
}

int sim_sysfs_update_port(const char *folder, const struct sim_spec *spec,
			  const struct sim_port_spec *port)
{
	struct tree tree = { .err = 0 };

	snprintf(tree.top, sizeof(tree.top), "%s/hosts/%u", folder, spec->nics[port->nic].host);
	put_port(&tree, spec, port);
	return tree.err;
}

int sim_sysfs_update_counters(const char *folder, const struct sim_spec *spec,
			      const struct sim_port_spec *port,
			      const uint64_t values[SIM_NIC_COUNTERS])
{
	struct tree tree = { .err = 0 };

	snprintf(tree.top, sizeof(tree.top), "%s/hosts/%u", folder, spec->nics[port->nic].host);
	put_counters(&tree, spec, port, values);
	return tree.err;
}
