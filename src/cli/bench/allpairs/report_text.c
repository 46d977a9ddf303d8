#include <string.h>

#include "cli/bench/allpairs/plan.h"
#include "cli/bench/allpairs/report.h"
#include "cli/bench/failure.h"
#include "cli/output.h"

#define MOST_PORTS_IN_FIGURES 32
#define MOST_PORTS_IN_A_MATRIX 128 /* unless --full asks for it */
#define CELL 6

static int widest_name(const struct rw_fleet *fleet)
{
	int width = 0;

	for (int port = 0; port < fleet->port_count; port++)
		width = RW_MAX(width, (int)strlen(fleet->ports[port].offer.name));
	return width;
}

static void print_cell(const struct rw_judge *judge, int from, int to, bool in_figures)
{
	const int *network = judge->networks.number;
	const float rate = rw_fleet_rate(judge->fleet, from, to);
	const bool slow =
		rate > 0 && rate < RW_SLOW_PORT * rw_norm_of_pair(&judge->norms, from, to)->typical;
	const bool apart = network[from] != network[to] && network[from] != RW_NO_NETWORK &&
			   network[to] != RW_NO_NETWORK;
	const bool marked = slow || (rate == RW_UNREACHABLE && !apart);

	if (marked)
		fputs(rw_colour(slow ? RW_YELLOW : RW_RED), stdout);
	if (rate < 0)
		printf("%*s", in_figures ? CELL : 1, in_figures ? "." : " ");
	else if (rate == RW_UNREACHABLE)
		printf("%*s", in_figures ? CELL : 1, apart ? "-" : "X");
	else if (in_figures)
		printf("%*.*f", CELL, rate >= 100 ? 0 : rate >= 10 ? 1 : rate >= 1 ? 2 : 3, rate);
	else
		putchar(slow ? 's' : '+');
	if (marked)
		fputs(rw_colour(RW_PLAIN), stdout);
}

static void print_matrix(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	const bool in_figures = fleet->port_count <= MOST_PORTS_IN_FIGURES;
	const int name_width = widest_name(fleet);
	int host_width = 0;

	for (int host = 0; host < fleet->host_count; host++)
		host_width = RW_MAX(host_width, (int)strlen(fleet->hosts[host].name));
	printf("#\n# From the port of a row to that of a column, %s; X: no connection%s.\n",
	       in_figures ? "in Gbit/s" : "+: fine; s: slow",
	       judge->networks.count > 1 ? "; -: another network" : "");
	printf("#%*s", host_width + name_width + 6, "");
	for (int to = 0; to < fleet->port_count; to++)
		printf("%*d", in_figures ? CELL : 1, in_figures ? to : to % 10);
	putchar('\n');
	for (int from = 0; from < fleet->port_count; from++) {
		const struct rw_fleet_port *port = &fleet->ports[from];

		printf("%4d %-*s %-*s ", from, host_width, fleet->hosts[port->host].name,
		       name_width, port->offer.name);
		for (int to = 0; to < fleet->port_count; to++)
			print_cell(judge, from, to, in_figures);
		putchar('\n');
	}
	printf("# Typical: %.3g Gbit/s\n", judge->norms.typical);
}

static void print_rail(const struct rw_judge *judge, int rail, int name_width, float *rates)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *model = &fleet->ports[fleet->rails[rail].model];
	const int network = judge->networks.of_rail[rail];
	size_t count = 0;
	float median;

	for (int host = 0; host < fleet->host_count; host++) {
		const int port = rw_fleet_port_at(fleet, host, rail);
		const struct rw_fleet_way *ways = fleet->ports[RW_MAX(port, 0)].ways;
		const float worse = RW_MIN(ways[RW_SENDING].best, ways[RW_RECEIVING].best);

		if (port != RW_NO_PORT && worse > 0)
			rates[count++] = worse;
	}
	median = rw_fleet_median(rates, count);
	printf("  %-*s %7d %7zu", name_width, model->offer.name, fleet->rails[rail].ports, count);
	if (count)
		printf(" %7d %7.3g %7.3g %7.3g %7.3g", network, rw_fleet_allowed(model), rates[0],
		       median, rates[count - 1]);
	putchar('\n');
}

int rw_fleet_print_rates(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	const int name_width = RW_MAX(widest_name(fleet), (int)strlen("rail"));
	float *rates;

	if (fleet->every_pair ||
	    (rw_plan_has_every_pair(fleet) && fleet->port_count <= MOST_PORTS_IN_A_MATRIX)) {
		print_matrix(judge);
		return 0;
	}
	rates = rw_allocate((size_t)fleet->host_count, sizeof(*rates));
	if (!rates)
		return -ENOMEM;
	printf("#\n# %d ports on %d hosts, in %d rounds. Each port with its best partner, in "
	       "Gbit/s.\n",
	       fleet->port_count, fleet->host_count, fleet->rounds);
	printf("# %-*s   ports working network allowed  lowest  median highest\n", name_width,
	       "rail");
	for (int rail = 0; rail < fleet->rail_count; rail++)
		print_rail(judge, rail, name_width, rates);
	printf("# Typical of a pair: %.3g Gbit/s\n", judge->norms.typical);
	free(rates);
	return 0;
}
