#include "cli/bench/matrix.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/failure.h"

static int compare_rates(const void *a, const void *b)
{
	const float left = *(const float *)a, right = *(const float *)b;

	return (left > right) - (left < right);
}

int rw_matrix_set_typical(struct rw_matrix *matrix)
{
	const size_t pairs = (size_t)matrix->count * (size_t)matrix->count;
	float *rates = rw_allocate(pairs, sizeof(*rates));
	size_t count = 0;

	if (!rates)
		return -ENOMEM;
	for (size_t pair = 0; pair < pairs; pair++) {
		if (matrix->rates[pair] > 0)
			rates[count++] = matrix->rates[pair];
	}
	qsort(rates, count, sizeof(*rates), compare_rates);
	matrix->typical = rates[count / 2];
	free(rates);
	return 0;
}

struct search {
	const struct rw_matrix *matrix;
	void (*found)(const struct rw_outlier *outlier, void *argument);
	void *argument;
	bool *dead, *slow; /* by port */
};

/* `reason` is a port whose failure the plugin may have explained, or NULL. */
static RW_PRINTF(4, 5) void report(const struct search *search, struct rw_outlier outlier,
				   const struct rw_matrix_port *reason, const char *format, ...)
{
	va_list args;
	size_t used;

	va_start(args, format);
	vsnprintf(outlier.text, sizeof(outlier.text), format, args);
	va_end(args);
	used = strlen(outlier.text);
	if (reason && *reason->reason)
		snprintf(outlier.text + used, sizeof(outlier.text) - used, " The plugin said: %s",
			 reason->reason);
	search->found(&outlier, search->argument);
}

static struct rw_outlier problem(const char *kind, const struct rw_matrix_port *port, int peer)
{
	return (struct rw_outlier){ .kind = kind,
				    .problem = true,
				    .host = port ? port->host : NULL,
				    .port = port ? port->name : NULL,
				    .peer = peer };
}

static int ports_of_host(const struct rw_matrix *matrix, int host)
{
	int count = 0;

	for (int port = 0; port < matrix->count; port++)
		count += matrix->ports[port].host_index == host;
	return count;
}

/* A host whose number of ports is the most common one; of two such numbers, the larger. */
static int usual_host(const struct rw_matrix *matrix, int hosts)
{
	int votes[RW_MAX_MATRIX_PORTS + 1] = { 0 };
	int usual = 0, usual_ports = 0;

	for (int host = 0; host < hosts; host++) {
		const int ports = ports_of_host(matrix, host);

		votes[ports]++;
		if (votes[ports] > votes[usual_ports] ||
		    (votes[ports] == votes[usual_ports] && ports >= usual_ports)) {
			usual = host;
			usual_ports = ports;
		}
	}
	return usual;
}

static bool host_has(const struct rw_matrix *matrix, int host, const char *name)
{
	for (int port = 0; port < matrix->count; port++) {
		if (matrix->ports[port].host_index == host &&
		    !strcmp(matrix->ports[port].name, name))
			return true;
	}
	return false;
}

/* A port whose link is down is not offered at all, so it shows only against the other hosts. */
static void find_missing_ports(const struct search *search)
{
	const struct rw_matrix *matrix = search->matrix;
	const struct rw_matrix_port *end = matrix->ports + matrix->count;
	const int usual = usual_host(matrix, end[-1].host_index + 1);
	const int usual_ports = ports_of_host(matrix, usual);

	for (const struct rw_matrix_port *first = matrix->ports; first < end; first++) {
		if (first->index || ports_of_host(matrix, first->host_index) >= usual_ports)
			continue;
		for (const struct rw_matrix_port *model = matrix->ports; model < end; model++) {
			struct rw_outlier outlier = problem("missing-port", first, RW_NO_PORT);

			outlier.port = model->name;
			if (model->host_index == usual &&
			    !host_has(matrix, first->host_index, model->name))
				report(search, outlier, NULL,
				       "%s %s is missing, though %s has it: its link is down, or "
				       "it has no "
				       "address. Check its cable; 'railweave doctor' there gives "
				       "the reason.",
				       first->host, model->name, model->host);
		}
	}
}

/* The best that a port did with any partner, which a bad partner cannot spoil. */
static float best_rate(const struct rw_matrix *matrix, int port, bool sending)
{
	float best = RW_NOT_TESTED;

	for (int other = 0; other < matrix->count; other++) {
		const float rate =
			*rw_matrix_rate(matrix, sending ? port : other, sending ? other : port);

		best = RW_MAX(best, rate);
	}
	return best;
}

bool *rw_matrix_find_slow_ports(const struct rw_matrix *matrix)
{
	bool *slow = rw_allocate((size_t)matrix->count, sizeof(*slow));

	for (int port = 0; slow && port < matrix->count; port++) {
		const float sends = best_rate(matrix, port, true),
			    receives = best_rate(matrix, port, false);
		const float worse = RW_MIN(sends, receives);

		slow[port] = worse > 0 && worse < RW_SLOW_PORT * matrix->typical;
	}
	return slow;
}

bool rw_matrix_pair_is_slow(const struct rw_matrix *matrix, const bool *slow_ports, int from,
			    int to)
{
	const float rate = *rw_matrix_rate(matrix, from, to);

	return rate > 0 && rate < RW_SLOW_PAIR * matrix->typical && !slow_ports[from] &&
	       !slow_ports[to];
}

static void judge_port(const struct search *search, int index)
{
	const struct rw_matrix *matrix = search->matrix;
	const struct rw_matrix_port *port = &matrix->ports[index];
	const float sends = best_rate(matrix, index, true),
		    receives = best_rate(matrix, index, false);

	if (port->corrupt)
		report(search, problem("wrong-data", port, RW_NO_PORT), NULL,
		       "%s %s received wrong data. Take the host out of service; check its memory "
		       "and "
		       "PCIe errors.",
		       port->host, port->name);
	search->dead[index] = RW_MIN(sends, receives) == RW_UNREACHABLE;
	if (search->dead[index])
		report(search, problem("dead-port", port, RW_NO_PORT), port,
		       "%s %s is dead: it is up, but %s. Check its cable and its switch port.",
		       port->host, port->name,
		       sends > 0 ? "no port reaches it" : "reaches no port");
	if (search->slow[index])
		report(search, problem("slow-port", port, RW_NO_PORT), NULL,
		       "%s %s is slow: at best it sends %.3g and receives %.3g Gbit/s, where %.3g "
		       "is "
		       "typical; it reports %g. Check its cable, its error counters and its PCIe "
		       "link.",
		       port->host, port->name, sends, receives, matrix->typical, port->speed / 1e3);
}

/* Ports of one name are a rail: their indexes shift on a host that lacks one. */
static bool same_rail(const struct rw_matrix *matrix, int a, int b, bool by_name)
{
	const struct rw_matrix_port *ports = matrix->ports;

	return by_name ? !strcmp(ports[a].name, ports[b].name) : ports[a].index == ports[b].index;
}

/* True if pairs across rails were tested, and none of them connects. */
static bool rails_are_isolated(const struct search *search, bool by_name)
{
	const struct rw_matrix *matrix = search->matrix;
	bool tested = false;

	for (int from = 0; from < matrix->count; from++) {
		for (int to = 0; to < matrix->count; to++) {
			const float rate = *rw_matrix_rate(matrix, from, to);

			if (same_rail(matrix, from, to, by_name) || search->dead[from] ||
			    search->dead[to])
				continue;
			if (rate > 0)
				return false;
			tested |= rate == RW_UNREACHABLE;
		}
	}
	return tested;
}

/* The one host that a port reaches; -1 if it reaches none or several. */
static int only_host_reached(const struct rw_matrix *matrix, int from)
{
	int host = -1;

	for (int to = 0; to < matrix->count; to++) {
		if (*rw_matrix_rate(matrix, from, to) <= 0)
			continue;
		if (host >= 0 && host != matrix->ports[to].host_index)
			return -1;
		host = matrix->ports[to].host_index;
	}
	return host;
}

/* True if each port leads to one of several other hosts, and each host to all of them. */
static bool is_switchless(const struct rw_matrix *matrix)
{
	const int hosts = matrix->ports[matrix->count - 1].host_index + 1;

	for (int host = 0, port = 0; host < hosts; host++) {
		bool reached[RW_MAX_MATRIX_PORTS] = { false };
		int neighbours = 0;

		for (; port < matrix->count && matrix->ports[port].host_index == host; port++) {
			const int neighbour = only_host_reached(matrix, port);

			if (neighbour < 0)
				return false;
			neighbours += !reached[neighbour];
			reached[neighbour] = true;
		}
		if (neighbours < hosts - 1)
			return false;
	}
	return hosts > 2;
}

static void judge_pair(const struct search *search, int from, int to)
{
	const struct rw_matrix *matrix = search->matrix;
	const struct rw_matrix_port *sender = &matrix->ports[from], *receiver = &matrix->ports[to];
	const float rate = *rw_matrix_rate(matrix, from, to);
	const bool both_ways = *rw_matrix_rate(matrix, to, from) == RW_UNREACHABLE;

	if (rate == RW_UNREACHABLE && !(both_ways && to < from))
		report(search, problem("unreachable-pair", sender, to),
		       sender->failed_peer == to ? sender : NULL,
		       "%s %s %s %s %s%s, though both reach other ports. Check the subnets, routes "
		       "and partitions between them.",
		       sender->host, sender->name, both_ways ? "and" : "cannot send to",
		       receiver->host, receiver->name, both_ways ? " cannot reach each other" : "");
	if (rw_matrix_pair_is_slow(matrix, search->slow, from, to))
		report(search, problem("slow-pair", sender, to), NULL,
		       "%s %s to %s %s is slow: %.3g Gbit/s, where %.3g is typical, though both do "
		       "well "
		       "with other ports. Check the switch links between them.",
		       sender->host, sender->name, receiver->host, receiver->name, rate,
		       matrix->typical);
}

static void note(const struct search *search, const char *kind, const char *text)
{
	report(search, (struct rw_outlier){ .kind = kind, .peer = RW_NO_PORT }, NULL, "%s", text);
}

static void judge_pairs(const struct search *search)
{
	const struct rw_matrix *matrix = search->matrix;
	const bool switchless = is_switchless(matrix);
	const bool by_name = rails_are_isolated(search, true);
	const bool isolated = by_name || rails_are_isolated(search, false);

	if (switchless)
		note(search, "switchless",
		     "The hosts are cabled to each other with no switch: a port reaches one host. "
		     "Railweave finds the pair that connects.");
	else if (isolated)
		note(search, "isolated-rails",
		     "The rails are isolated: a port reaches only its own rail on other hosts. "
		     "Railweave finds a pair that connects; NCCL's own transport needs "
		     "NCCL_CROSS_NIC=0. --same-rail skips the other pairs.");
	for (int from = 0; from < matrix->count; from++) {
		for (int to = 0; to < matrix->count; to++) {
			const bool by_design =
				*rw_matrix_rate(matrix, from, to) == RW_UNREACHABLE &&
				(switchless || (isolated && !same_rail(matrix, from, to, by_name)));

			if (!search->dead[from] && !search->dead[to] && !by_design)
				judge_pair(search, from, to);
		}
	}
}

int rw_matrix_find_outliers(const struct rw_matrix *matrix,
			    void (*found)(const struct rw_outlier *outlier, void *argument),
			    void *argument)
{
	bool *dead = rw_allocate((size_t)matrix->count, sizeof(*dead));
	bool *slow = dead ? rw_matrix_find_slow_ports(matrix) : NULL;
	const struct search search = { matrix, found, argument, dead, slow };

	if (!slow) {
		free(dead);
		return -ENOMEM;
	}
	find_missing_ports(&search);
	if (matrix->typical > 0) {
		for (int port = 0; port < matrix->count; port++)
			judge_port(&search, port);
		judge_pairs(&search);
	} else {
		report(&search, problem("no-connection", NULL, RW_NO_PORT), matrix->ports,
		       "No two ports reach each other. Run 'railweave doctor' on each host.");
	}
	free(slow);
	free(dead);
	return 0;
}
