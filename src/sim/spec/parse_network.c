/* The statements that join ports: switches, routers and cables. */
#include <string.h>

#include "sim/spec/parser.h"

#define MAX_SWITCHES 4096

uint32_t sim_find_switch(const struct sim_spec *spec, const char *name, struct sim_error *error)
{
	for (uint32_t i = 0; i < spec->switch_count; i++) {
		if (!spec->switches[i].cable && !strcasecmp(spec->switches[i].name, name))
			return i;
	}
	sim_refuse(error, "there is no switch %s; declare it above with 'switch %s'", name, name);
	return SIM_NONE;
}

static struct sim_switch_spec *add_switch(struct sim_parser *parser)
{
	struct sim_spec *spec = parser->spec;
	struct sim_switch_spec *added =
		sim_parser_append(parser, &spec->switches, &spec->switch_count, sizeof(*added),
				  MAX_SWITCHES, "switches and cables");

	if (added) {
		added->mtu = 4096;
		added->network = spec->switch_count - 1;
		added->router = SIM_NONE;
	}
	return added;
}

static void join_spine(struct sim_spec *spec, struct sim_switch_spec *leaf)
{
	for (const struct sim_switch_spec *other = spec->switches; other < leaf; other++) {
		if (other->uplinks && !strcasecmp(other->spine, leaf->spine)) {
			leaf->network = other->network;
			return;
		}
	}
}

bool sim_parse_switch(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_OPTION("mtu", struct sim_switch_spec, mtu, SIZE, 256, 65536),
		SIM_OPTION("uplinks", struct sim_switch_spec, uplinks, NUMBER, 1, 256),
		SIM_OPTION("uplink_rate", struct sim_switch_spec, uplink_rate, RATE, SIM_MIN_RATE,
			   SIM_MAX_RATE),
		SIM_OPTION("spine", struct sim_switch_spec, spine, NAME, 0, 0),
		{ 0 },
	};
	struct sim_switch_spec *added;
	char name[SIM_NAME_MAX];

	if (!sim_parser_name(parser, line, "switch NAME", name))
		return false;
	if (!strcasecmp(name, "none") ||
	    sim_find_switch(parser->spec, name, parser->error) != SIM_NONE)
		return sim_refuse(parser->error, "the switch name %s is taken", name);
	added = add_switch(parser);
	if (!added || !sim_line_apply(line, options, added, parser->error))
		return false;
	SIM_COPY_TEXT(added->name, name);
	if (!added->uplinks)
		return (!added->uplink_rate && !added->spine[0]) ||
		       sim_refuse(parser->error, "uplink_rate= and spine= need uplinks=");
	if (!added->uplink_rate)
		added->uplink_rate = 400000000000;
	join_spine(parser->spec, added);
	return true;
}

/* The router is kept on the first switch of each network. Routers that share one become one. */
bool sim_parse_router(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_spec *spec = parser->spec;
	uint32_t router = parser->error->line;

	for (unsigned i = 1; i < line->word_count; i++) {
		uint32_t named = sim_find_switch(spec, line->words[i], parser->error);
		struct sim_switch_spec *first;
		uint32_t earlier;

		if (named == SIM_NONE)
			return false;
		first = &spec->switches[spec->switches[named].network];
		earlier = first->router;
		first->router = router;
		for (uint32_t k = 0; earlier != SIM_NONE && k < spec->switch_count; k++) {
			if (spec->switches[k].router == earlier)
				spec->switches[k].router = router;
		}
	}
	return line->word_count > 1 || sim_refuse(parser->error, "the form is 'router SWITCH...'");
}

enum family {
	IPV4,
	IPV6,
	INFINIBAND,
	UNROUTED
};

static enum family family_of(const struct sim_gid *gid)
{
	if (gid->type == SIM_GID_IB)
		return INFINIBAND;
	if (sim_gid_is_link_local(gid->raw))
		return UNROUTED;
	return sim_gid_is_ipv4(gid->raw) ? IPV4 : IPV6;
}

/* Keeps the narrowest subnet of each family, and says whether an address is outside it. */
static bool leaves_subnet(const struct sim_port_spec *port, const struct sim_gid **narrowest)
{
	for (const struct sim_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
		enum family family = family_of(gid);

		if (family == UNROUTED)
			continue;
		if (!narrowest[family] || gid->prefix > narrowest[family]->prefix)
			narrowest[family] = gid;
		if (!sim_in_subnet(narrowest[family], gid->raw))
			return true;
	}
	return false;
}

/* Whether an address lies outside another's subnet: then one lies outside the narrowest. */
static bool has_two_subnets(const struct sim_spec *spec, uint32_t router)
{
	const struct sim_gid *narrowest[UNROUTED] = { NULL };

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < spec->port_count; i++) {
			const struct sim_port_spec *port = &spec->ports[i];

			if (port->attached != SIM_NONE &&
			    spec->switches[port->attached].router == router &&
			    leaves_subnet(port, narrowest))
				return true;
		}
	}
	return false;
}

bool sim_check_routers(struct sim_spec *spec, struct sim_error *error)
{
	for (uint32_t i = 0; i < spec->switch_count; i++) {
		uint32_t router = spec->switches[i].router;

		if (router == SIM_NONE || has_two_subnets(spec, router))
			continue;
		spec->idle_router = router;
		if (spec->version == 1)
			break;
		error->line = router;
		return sim_refuse(error, SIM_IDLE_ROUTER);
	}
	return true;
}

bool sim_parse_cable(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_spec *spec = parser->spec;
	struct sim_switch_spec *cable;

	if (line->word_count < 3)
		return sim_refuse(parser->error, "the form is 'cable PORT PORT...'");
	cable = add_switch(parser);
	if (!cable)
		return false;
	cable->cable = true;
	snprintf(cable->name, sizeof(cable->name), "cable%u", cable->network);
	for (unsigned i = 1; i < line->word_count; i++) {
		uint32_t port = sim_find_port(spec, line->words[i], parser->error);
		uint32_t *attached;

		if (port == SIM_NONE)
			return false;
		attached = &spec->ports[port].attached;
		if (*attached && *attached != SIM_NONE)
			return sim_refuse(parser->error, "%s is already on %s", line->words[i],
					  spec->switches[*attached].name);
		*attached = cable->network;
	}
	return true;
}
