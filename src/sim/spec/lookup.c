/* Finding and naming the parts of a fabric. */
#include <string.h>

#include "sim/spec/parser.h"

#define VERB_NAME(upper, lower) #lower,
static const char *const verb_names[] = { SIM_VERBS(VERB_NAME) };

const char *sim_verb_name(enum sim_verb verb)
{
	return verb_names[verb];
}

uint64_t sim_find_verbs(const char *name)
{
	uint64_t all = SIM_VERB_BIT(SIM_VERB_COUNT) - 1;

	if (!strcasecmp(name, "any"))
		return all;
	if (!strcasecmp(name, "control"))
		return all & ~(SIM_VERB_BIT(SIM_VERB_POLL_CQ + 1) - 1);
	if (!strncasecmp(name, "ibv_", 4))
		name += 4;
	for (size_t i = 0; i < SIM_COUNT(verb_names); i++) {
		if (!strcasecmp(name, verb_names[i]))
			return SIM_VERB_BIT(i);
	}
	return 0;
}

bool sim_parse_optional_verb(const char *name, uint64_t *bits, struct sim_error *error)
{
	uint64_t found = sim_find_verbs(name);

	if (!found || (found & (SIM_VERB_BIT(SIM_VERB_REG_MR_IOVA2) - 1)))
		return sim_refuse(error, "'%s' is not an optional verb, such as reg_dmabuf_mr",
				  name);
	*bits |= found;
	return true;
}

uint32_t sim_find_host(const struct sim_spec *spec, const char *name)
{
	if (*name && !name[strspn(name, "0123456789")]) {
		unsigned long index = strtoul(name, NULL, 10);

		return index < spec->host_count ? (uint32_t)index : SIM_NONE;
	}
	for (uint32_t i = 0; i < spec->host_count; i++) {
		if (!strcasecmp(spec->hosts[i].name, name))
			return i;
	}
	return SIM_NONE;
}

uint32_t sim_find_nic(const struct sim_spec *spec, uint32_t host, const char *name)
{
	uint32_t first = spec->hosts[host].first_nic;

	for (uint32_t i = first; i < first + spec->hosts[host].nic_count; i++) {
		if (!strcasecmp(spec->nics[i].name, name))
			return i;
	}
	return SIM_NONE;
}

uint32_t sim_find_port(const struct sim_spec *spec, const char *name, struct sim_error *error)
{
	char copy[3 * SIM_NAME_MAX], *rest = copy;
	const char *host_name, *nic_name;
	uint64_t number = 1;
	uint32_t host, nic;

	SIM_COPY_TEXT(copy, name);
	host_name = strsep(&rest, ":");
	nic_name = strsep(&rest, ":");
	if (!nic_name) {
		sim_refuse(error, "'%s' is not a port; write HOST:NIC or HOST:NIC:PORT", name);
		return SIM_NONE;
	}
	host = sim_find_host(spec, host_name);
	if (host == SIM_NONE) {
		sim_refuse(error, "there is no host %s", host_name);
		return SIM_NONE;
	}
	nic = sim_find_nic(spec, host, nic_name);
	if (nic == SIM_NONE) {
		sim_refuse(error, "%s has no NIC %s", host_name, nic_name);
		return SIM_NONE;
	}
	if (rest && !sim_parse_value("the port", rest, SIM_VALUE_NUMBER, 1,
				     spec->nics[nic].port_count, &number, error))
		return SIM_NONE;
	return spec->nics[nic].first_port + (uint32_t)number - 1;
}

void sim_port_name(const struct sim_spec *spec, uint32_t port, char *out, size_t size)
{
	const struct sim_nic_spec *nic = &spec->nics[spec->ports[port].nic];

	snprintf(out, size, "%s:%s:%u", spec->hosts[nic->host].name, nic->name,
		 spec->ports[port].number);
}

bool sim_gid_is_ipv4(const uint8_t raw[16])
{
	static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

	return !memcmp(raw, mapped, sizeof(mapped));
}

bool sim_gid_is_link_local(const uint8_t raw[16])
{
	return raw[0] == 0xfe && raw[1] == 0x80;
}

bool sim_in_subnet(const struct sim_gid *gid, const uint8_t raw[16])
{
	uint32_t bytes = gid->prefix / 8, bits = gid->prefix % 8;

	return !memcmp(gid->raw, raw, bytes) &&
	       (!bits || !((gid->raw[bytes] ^ raw[bytes]) >> (8 - bits)));
}

bool sim_rate_codes(uint64_t rate, uint8_t *width, uint32_t *speed)
{
	static const struct {
		uint8_t code, lanes;
	} widths[] = { { 2, 4 }, { 1, 1 }, { 16, 2 }, { 4, 8 }, { 8, 12 } };
	static const uint64_t lane_mbps[] = { 2500,  5000,  10000,  10000, 14000,
					      25000, 50000, 100000, 200000 };

	for (size_t w = 0; w < SIM_COUNT(widths); w++) {
		for (size_t s = 0; s < SIM_COUNT(lane_mbps); s++) {
			if (lane_mbps[s] * 1000000 * widths[w].lanes == rate) {
				*width = widths[w].code;
				*speed = 1U << s;
				return true;
			}
		}
	}
	return false;
}
