/* The statements that describe a host: its NICs, their ports and GIDs, and its GPUs. */
#include <arpa/inet.h>
#include <string.h>

#include "sim/spec/parser.h"

#define MAX_HOSTS 1024
#define MAX_DEVICES 8192
#define MAX_PORTS 16384
#define MAX_OBJECTS (1 << 22)
#define MAX_QPS 131072

static const struct sim_profile profiles[] = {
	/* name, driver, vendor, part, link, inline, SGEs, queue, CQ, reads, then the flags */
	{ "connectx-roce", "mlx5_core", 0x15b3, 0x1021, SIM_LINK_ETHERNET, 988, 30, 32768, 4194303,
	  16, true, true, true, true, false, false },
	{ "connectx-ib", "mlx5_core", 0x15b3, 0x1021, SIM_LINK_IB, 988, 30, 32768, 4194303, 16,
	  true, true, true, true, false, false },
	{ "broadcom", "bnxt_en", 0x14e4, 0x1760, SIM_LINK_ETHERNET, 96, 6, 4352, 1048575, 126, true,
	  true, false, false, true, false },
	{ "e810", "ice", 0x8086, 0x1592, SIM_LINK_ETHERNET, 101, 13, 4063, 1048574, 127, false,
	  true, false, false, false, false },
	{ "ionic", "ionic", 0x1dd8, 0x1002, SIM_LINK_ETHERNET, 32, 8, 65535, 65535, 16, true, true,
	  false, false, false, true },
	{ "minimal", "minimal", 0x1af4, 0x1000, SIM_LINK_ETHERNET, 0, 1, 4096, 16384, 1, false,
	  false, false, false, true, false },
};

static const struct sim_pci default_pci = { .address = SIM_PCI_ASSIGN, .width = 16, .speed = 32 };

static const struct sim_option pci_options[] = {
	SIM_OPTION("pci", struct sim_pci, address, PCI, 0, UINT32_MAX),
	SIM_OPTION("numa", struct sim_pci, numa, NUMBER, 0, SIM_MAX_NUMA - 1),
	SIM_OPTION("pcie_switch", struct sim_pci, label, NAME, 0, 0),
	SIM_OPTION("pcie_width", struct sim_pci, width, NUMBER, 1, 16),
	SIM_OPTION("pcie_speed", struct sim_pci, speed, NUMBER, 5, 32),
	SIM_FLAG("acs", struct sim_pci, acs),
	{ 0 },
};

#define NIC_NUMBER(key, field, min, max) \
	SIM_OPTION(key, struct sim_nic_spec, field, NUMBER, min, max)

static const struct sim_option nic_options[] = {
	NIC_NUMBER("ports", port_count, 1, 16),
	NIC_NUMBER("inline", profile.max_inline, 0, 1024),
	NIC_NUMBER("sge", profile.max_sge, 1, SIM_MAX_SGE),
	NIC_NUMBER("max_qp_wr", profile.max_qp_wr, 1, 65536),
	NIC_NUMBER("max_cqe", profile.max_cqe, 1, MAX_OBJECTS),
	NIC_NUMBER("rd_atomic", profile.rd_atomic, 0, 255),
	NIC_NUMBER("max_qp", max_qp, 0, MAX_QPS),
	NIC_NUMBER("max_cq", max_cq, 0, MAX_OBJECTS),
	NIC_NUMBER("max_mr", max_mr, 0, MAX_OBJECTS),
	NIC_NUMBER("max_pd", max_pd, 0, MAX_OBJECTS),
	NIC_NUMBER("ooo_recv", ooo_recv, 0, 65536),
	SIM_FLAG("open", struct sim_nic_spec, can_open),
	SIM_FLAG("provider", struct sim_nic_spec, has_provider),
	SIM_FLAG("node", struct sim_nic_spec, has_node),
	SIM_CHOICE("transport", struct sim_nic_spec, transport, "ib, iwarp, usnic, efa"),
	SIM_OPTION("max_registered", struct sim_nic_spec, max_registered, SIZE, 0, SIM_NEVER),
	SIM_OPTION("max_region", struct sim_nic_spec, max_region, SIZE, 0, SIM_NEVER),
	SIM_FLAG("dmabuf", struct sim_nic_spec, profile.dmabuf),
	SIM_FLAG("ece", struct sim_nic_spec, profile.ece),
	SIM_CHOICE("gpu_access", struct sim_nic_spec, gpu_access, "yes, refused, broken"),
	SIM_OPTION("data_direct", struct sim_nic_spec, direct.address, PCI, 0, UINT32_MAX),
	SIM_OPTION("data_direct_switch", struct sim_nic_spec, direct.label, NAME, 0, 0),
	{ 0 },
};

static const struct sim_option port_options[] = {
	SIM_CHOICE("link", struct sim_port_spec, link, "ethernet, ib"),
	SIM_CHOICE("state", struct sim_port_spec, state, "active, down, init"),
	SIM_OPTION("rate", struct sim_port_spec, rate, RATE, SIM_MIN_RATE, SIM_MAX_RATE),
	SIM_OPTION("real_rate", struct sim_port_spec, real_rate, RATE, SIM_MIN_RATE, SIM_MAX_RATE),
	SIM_OPTION("bond", struct sim_port_spec, bond, NUMBER, 1, 8),
	SIM_OPTION("mtu", struct sim_port_spec, mtu, SIZE, 256, 4096),
	SIM_OPTION("max_mtu", struct sim_port_spec, max_mtu, SIZE, 256, 4096),
	SIM_OPTION("lid", struct sim_port_spec, lid, NUMBER, 1, 0xbfff),
	SIM_OPTION("gid_table", struct sim_port_spec, gid_table, NUMBER, 1, 256),
	SIM_OPTION("netdev", struct sim_port_spec, netdev, NAME, 0, 0),
	SIM_FLAG("grh", struct sim_port_spec, grh),
	{ 0 },
};

bool sim_parse_host(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_FLAG("peermem", struct sim_host_spec, peermem),
		SIM_OPTION("page", struct sim_host_spec, page, SIZE, 4096, 65536),
		{ 0 },
	};
	struct sim_spec *spec = parser->spec;
	struct sim_host_spec host = { .first_nic = spec->nic_count,
				      .first_gpu = spec->gpu_count,
				      .memlock = SIM_NEVER,
				      .page = 4096 };
	const char *memlock = sim_line_take(line, "memlock");
	struct sim_host_spec *added;

	if (!sim_parser_name(parser, line, "host NAME", host.name) ||
	    !sim_line_apply(line, options, &host, parser->error))
		return false;
	if (!host.name[strspn(host.name, "0123456789")])
		return sim_refuse(parser->error, "a host named %s would be taken for an index",
				  host.name);
	if (sim_find_host(spec, host.name) != SIM_NONE)
		return sim_refuse(parser->error, "there is already a host %s", host.name);
	if (host.page & (host.page - 1))
		return sim_refuse(parser->error, "page must be a power of two");
	if (memlock && !strcasecmp(memlock, "rlimit"))
		host.memlock = SIM_MEMLOCK_RLIMIT;
	else if (memlock && !sim_parse_value("memlock", memlock, SIM_VALUE_SIZE, 0, SIM_NEVER,
					     &host.memlock, parser->error))
		return false;
	added = sim_parser_append(parser, &spec->hosts, &spec->host_count, sizeof(host), MAX_HOSTS,
				  "hosts");
	if (added)
		*added = host;
	return added;
}

static struct sim_host_spec *host_with_room(struct sim_parser *parser, const struct sim_line *line)
{
	struct sim_host_spec *host;

	if (parser->host == SIM_NONE) {
		sim_refuse(parser->error, "'%s' must come under a 'host' line", line->words[0]);
		return NULL;
	}
	host = &parser->spec->hosts[parser->host];
	if (host->nic_count + host->gpu_count == SIM_MAX_DEVICES_PER_HOST) {
		sim_refuse(parser->error, "a host holds at most %d devices",
			   SIM_MAX_DEVICES_PER_HOST);
		return NULL;
	}
	return host;
}

bool sim_parse_gpu(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_CHOICE("flush", struct sim_gpu_spec, flush, "always, far, never"),
		SIM_CHOICE("tear", struct sim_gpu_spec, tear, "far, numa, never"),
		SIM_FLAG("c2c", struct sim_gpu_spec, c2c),
		SIM_FLAG("gpudirect", struct sim_gpu_spec, gpudirect),
		SIM_FLAG("dmabuf", struct sim_gpu_spec, dmabuf),
		SIM_OPTION("hold", struct sim_gpu_spec, hold, TIME, 0, SIM_NEVER),
		{ 0 },
	};
	struct sim_spec *spec = parser->spec;
	struct sim_host_spec *host = host_with_room(parser, line);
	struct sim_gpu_spec *gpu;

	if (!host || !sim_line_expect(line, 1, "gpu", parser->error))
		return false;
	gpu = sim_parser_append(parser, &spec->gpus, &spec->gpu_count, sizeof(*gpu), MAX_DEVICES,
				"GPUs");
	if (!gpu)
		return false;
	host->gpu_count++;
	*gpu = (struct sim_gpu_spec){
		.pci = default_pci, .hold = SIM_NEVER, .gpudirect = true, .dmabuf = true
	};
	if (!sim_line_apply(line, options, gpu, parser->error) ||
	    !sim_line_apply(line, pci_options, &gpu->pci, parser->error))
		return false;
	return gpu->pci.address != SIM_NONE ||
	       sim_refuse(parser->error, "a GPU needs a PCI address");
}

static bool parse_address(char *text, struct sim_gid *gid, struct sim_error *error)
{
	char *slash = strchr(text, '/');
	bool ipv6 = strchr(text, ':');
	uint64_t prefix = ipv6 ? 64 : 24;

	if (slash) {
		*slash = '\0';
		if (!sim_parse_value("the prefix", slash + 1, SIM_VALUE_NUMBER, 0, ipv6 ? 128 : 32,
				     &prefix, error))
			return false;
	}
	memset(gid->raw, 0, sizeof(gid->raw));
	if (!ipv6)
		memset(gid->raw + 10, 0xff, 2);
	gid->prefix = (uint32_t)prefix + (ipv6 ? 0 : 96);
	if (inet_pton(ipv6 ? AF_INET6 : AF_INET, text, gid->raw + (ipv6 ? 0 : 12)) != 1)
		return sim_refuse(error, "'%s' is not an IPv4 or IPv6 address", text);
	return true;
}

/* Until the spec is completed, a table that is not the file's own lists the port's addresses. */
static bool parse_addresses(struct sim_port_spec *port, const char *list, struct sim_error *error)
{
	char item[SIM_NAME_MAX];

	port->gid_count = 0;
	port->own_gids = false;
	if (!strcasecmp(list, "none"))
		return true;
	while (sim_next_item(&list, item, sizeof(item))) {
		if (2 * (port->gid_count + 2) > SIM_MAX_GIDS)
			return sim_refuse(error, "a port holds at most %u addresses",
					  port->gid_count);
		if (!parse_address(item, &port->gids[port->gid_count++], error))
			return false;
	}
	return true;
}

static bool parse_pkeys(struct sim_port_spec *port, const char *list, struct sim_error *error)
{
	char item[SIM_NAME_MAX];
	uint64_t value;

	for (port->pkey_count = 0; sim_next_item(&list, item, sizeof(item));) {
		if (port->pkey_count == SIM_MAX_PKEYS)
			return sim_refuse(error, "a port holds at most %d P_Keys", SIM_MAX_PKEYS);
		if (!sim_parse_value("a P_Key", item, SIM_VALUE_NUMBER, 0, 0xffff, &value, error))
			return false;
		port->pkeys[port->pkey_count++] = (uint16_t)value;
	}
	return true;
}

static bool apply_addresses(struct sim_line *line, struct sim_port_spec *port,
			    struct sim_error *error)
{
	const char *ip = sim_line_take(line, "ip"), *gids = sim_line_take(line, "gids");
	const char *pkeys = sim_line_take(line, "pkeys"), *subnet = sim_line_take(line, "subnet");

	if ((ip && !parse_addresses(port, ip, error)) ||
	    (pkeys && !parse_pkeys(port, pkeys, error)))
		return false;
	if (subnet && inet_pton(AF_INET6, subnet, port->subnet) != 1)
		return sim_refuse(error,
				  "subnet is '%s', but must be a prefix such as fec0::", subnet);
	if (gids && strcasecmp(gids, "none") != 0)
		return sim_refuse(error, "gids can only be 'none'; give entries on 'gid' lines");
	if (gids) {
		port->own_gids = true;
		port->gid_count = 0;
	}
	return true;
}

static bool apply_port(struct sim_parser *parser, struct sim_line *line, struct sim_port_spec *port)
{
	const char *attached = sim_line_take(line, "switch");
	uint32_t speed;
	uint8_t width;

	if (!sim_line_apply(line, port_options, port, parser->error) ||
	    !apply_addresses(line, port, parser->error))
		return false;
	if (port->mtu & (port->mtu - 1) || port->max_mtu & (port->max_mtu - 1))
		return sim_refuse(parser->error, "mtu must be 256, 512, 1024, 2048 or 4096");
	port->mtu = (uint32_t)sim_min(port->mtu, port->max_mtu);
	if (!sim_rate_codes(port->rate, &width, &speed))
		return sim_refuse(
			parser->error,
			"a port cannot report that rate; use one such as 10G, 25G, 100G or "
			"400G, and real_rate= for what it delivers");
	if (!attached)
		return true;
	if (!strcasecmp(attached, "none")) {
		port->attached = SIM_NONE;
		return true;
	}
	port->attached = sim_find_switch(parser->spec, attached, parser->error);
	return port->attached != SIM_NONE;
}

static bool apply_nic(struct sim_parser *parser, struct sim_line *line, struct sim_nic_spec *nic,
		      struct sim_port_spec *port)
{
	const char *refused = sim_line_take(line, "refuse"), *vpd = sim_line_take(line, "vpd");
	char verb[SIM_NAME_MAX];

	if (vpd && strlen(vpd) >= sizeof(nic->vpd))
		return sim_refuse(parser->error, "vpd holds at most %d bytes", SIM_VPD_MAX - 1);
	if (vpd)
		SIM_COPY_TEXT(nic->vpd, vpd);
	sim_line_take(line, "profile");
	while (refused && sim_next_item(&refused, verb, sizeof(verb))) {
		if (!sim_parse_optional_verb(verb, &nic->refused, parser->error))
			return false;
	}
	return sim_line_apply(line, nic_options, nic, parser->error) &&
	       sim_line_apply(line, pci_options, &nic->pci, parser->error) &&
	       apply_port(parser, line, port);
}

static bool pick_profile(struct sim_line *line, struct sim_profile *profile,
			 struct sim_error *error)
{
	const char *name = sim_line_take(line, "profile");

	for (size_t i = 0; name && i < SIM_COUNT(profiles); i++) {
		if (!strcasecmp(name, profiles[i].name)) {
			*profile = profiles[i];
			return true;
		}
	}
	return !name ||
	       sim_refuse(error,
			  "profile is '%s', but must be one of: connectx-roce, connectx-ib, "
			  "broadcom, e810, ionic, minimal",
			  name);
}

/* The profile comes first, wherever it was named; then the defaults, then the line's options. */
static bool describe_nic(struct sim_parser *parser, struct sim_line *line, struct sim_nic_spec *nic,
			 struct sim_port_spec *port)
{
	struct sim_line defaults;

	*nic = (struct sim_nic_spec){ .port_count = 1,
				      .profile = profiles[0],
				      .pci = default_pci,
				      .can_open = true,
				      .has_provider = true,
				      .has_node = true,
				      .max_registered = SIM_NEVER,
				      .max_region = SIM_NEVER,
				      .max_qp = MAX_QPS,
				      .max_cq = MAX_OBJECTS,
				      .max_mr = MAX_OBJECTS,
				      .max_pd = MAX_OBJECTS,
				      .direct.address = SIM_NONE };
	for (unsigned i = 0; i < parser->default_count; i++) {
		if (!sim_parser_split(parser, parser->defaults[i], &defaults) ||
		    !pick_profile(&defaults, &nic->profile, parser->error))
			return false;
	}
	if (!pick_profile(line, &nic->profile, parser->error))
		return false;
	*port = (struct sim_port_spec){ .link = nic->profile.link,
					.rate = 400000000000,
					.bond = 1,
					.mtu = 4096,
					.max_mtu = 4096,
					.pkey_count = 1,
					.pkeys = { 0xffff },
					.gid_count = SIM_NONE,
					.subnet = { 0xfe, 0x80 } };
	for (unsigned i = 0; i < parser->default_count; i++) {
		if (!sim_parser_split(parser, parser->defaults[i], &defaults) ||
		    !apply_nic(parser, &defaults, nic, port))
			return false;
	}
	return apply_nic(parser, line, nic, port);
}

/* The line is applied to each later NIC; this only finds its mistakes where they are. */
bool sim_parse_defaults(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_nic_spec nic;
	struct sim_port_spec port;

	return sim_line_expect(line, 1, "defaults", parser->error) &&
	       describe_nic(parser, line, &nic, &port);
}

bool sim_parse_nic(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_spec *spec = parser->spec;
	struct sim_host_spec *host = host_with_room(parser, line);
	struct sim_port_spec port, *added;
	struct sim_nic_spec *nic;

	if (!host)
		return false;
	parser->nic = spec->nic_count;
	parser->port = spec->port_count;
	nic = sim_parser_append(parser, &spec->nics, &spec->nic_count, sizeof(*nic), MAX_DEVICES,
				"NICs");
	if (!nic || !describe_nic(parser, line, nic, &port) ||
	    !sim_parser_name(parser, line, "nic NAME", nic->name))
		return false;
	if (sim_find_nic(spec, parser->host, nic->name) != SIM_NONE)
		return sim_refuse(parser->error, "%s already has a NIC %s", host->name, nic->name);
	host->nic_count++;
	nic->host = parser->host;
	nic->first_port = spec->port_count;
	port.nic = parser->nic;
	for (port.number = 1; port.number <= nic->port_count; port.number++) {
		added = sim_parser_append(parser, &spec->ports, &spec->port_count, sizeof(port),
					  MAX_PORTS, "ports");
		if (!added)
			return false;
		*added = port;
	}
	return true;
}

static bool under_nic(struct sim_parser *parser, const struct sim_line *line)
{
	return parser->nic != SIM_NONE ||
	       sim_refuse(parser->error, "'%s' must come under a 'nic' line", line->words[0]);
}

bool sim_parse_port(struct sim_parser *parser, struct sim_line *line)
{
	const struct sim_nic_spec *nic;
	uint64_t number;

	if (!under_nic(parser, line) || !sim_line_expect(line, 2, "port N", parser->error))
		return false;
	nic = &parser->spec->nics[parser->nic];
	if (!sim_parse_value("the port (see ports= on its NIC)", line->words[1], SIM_VALUE_NUMBER,
			     1, nic->port_count, &number, parser->error))
		return false;
	parser->port = nic->first_port + (uint32_t)number - 1;
	return apply_port(parser, line, &parser->spec->ports[parser->port]);
}

static bool add_gid(struct sim_port_spec *port, const struct sim_gid *gid, struct sim_error *error)
{
	if (!port->own_gids)
		port->gid_count = 0;
	port->own_gids = true;
	for (uint32_t i = 0; i < port->gid_count; i++) {
		if (port->gids[i].index == gid->index)
			return sim_refuse(error, "GID %u is given twice", gid->index);
	}
	if (port->gid_count == SIM_MAX_GIDS)
		return sim_refuse(error, "a port holds at most %d GIDs", SIM_MAX_GIDS);
	port->gids[port->gid_count++] = *gid;
	return true;
}

bool sim_parse_gid(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_OPTION("netdev", struct sim_gid, netdev, NAME, 0, 0),
		{ 0 },
	};
	struct sim_gid gid = { .type = SIM_GID_V2 };
	char address[SIM_NAME_MAX];
	uint64_t index;

	if (!under_nic(parser, line) ||
	    !sim_line_expect(line, line->word_count < 4 ? 3 : 4, "gid INDEX ADDRESS [v1|v2]",
			     parser->error) ||
	    !sim_parse_value("the index", line->words[1], SIM_VALUE_NUMBER, 0, 255, &index,
			     parser->error))
		return false;
	gid.index = (uint32_t)index;
	if (line->word_count == 4 && !strcasecmp(line->words[3], "v1"))
		gid.type = SIM_GID_V1;
	else if (line->word_count == 4 && strcasecmp(line->words[3], "v2") != 0)
		return sim_refuse(parser->error, "the version is v1 or v2, not '%s'",
				  line->words[3]);
	SIM_COPY_TEXT(address, line->words[2]);
	return parse_address(address, &gid, parser->error) &&
	       sim_line_apply(line, options, &gid, parser->error) &&
	       add_gid(&parser->spec->ports[parser->port], &gid, parser->error);
}
