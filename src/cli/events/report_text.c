#include "cli/events/report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/nic_counters.h"
#include "cli/output.h"

#define MOST_PORTS 50
#define MOST_GROUPS 20
#define MOST_OF_A_GROUP 6

struct moment {
	char text[48];
};

static struct moment moment_of(double seconds, bool with_zone)
{
	const time_t whole = (time_t)seconds;
	struct moment moment;
	struct tm local;

	localtime_r(&whole, &local);
	strftime(moment.text, sizeof(moment.text), with_zone ? "%F %T %Z" : "%F %T", &local);
	return moment;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_heading(const char *text)
{
	printf("\n%s%s%s\n", rw_colour(RW_BOLD), text, rw_colour(RW_PLAIN));
}

static void print_rest(size_t count, const char *option)
{
	if (count)
		printf("%sand %zu more; see %s%s\n", rw_colour(RW_DIM), count, option,
		       rw_colour(RW_PLAIN));
}

static void print_extent(const struct rw_merge *merge, const struct rw_sources *sources)
{
	const size_t hosts = json_object_size(merge->hosts);

	if (merge->events)
		printf("%" PRIu64 " event%s of %zu host%s, from %s to %s.\n", merge->events,
		       plural(merge->events), hosts, plural(hosts),
		       moment_of(merge->first, false).text, moment_of(merge->last, true).text);
	else if (merge->earlier)
		printf("No event since %s, and %" PRIu64 " before.\n",
		       moment_of(merge->since, true).text, merge->earlier);
	else if (merge->torn || merge->too_long || merge->newer || sources->unread)
		puts("No event could be read.");
	else
		puts("No event was found. A healthy job records none.");
}

static void print_losses(const struct rw_merge *merge, const struct rw_sources *sources)
{
	if (merge->torn)
		printf("Skipped: %" PRIu64 " torn line%s.\n", merge->torn, plural(merge->torn));
	if (merge->too_long)
		printf("Skipped: %" PRIu64 " line%s of over 4096 bytes.\n", merge->too_long,
		       plural(merge->too_long));
	if (merge->newer)
		printf("Skipped: %" PRIu64 " line%s of a newer format, up to version %g. This "
		       "railweave reads version %d: use the one that came with the plugin.\n",
		       merge->newer, plural(merge->newer), merge->newest_version,
		       RW_RECORD_VERSION);
	if (sources->links)
		printf("Not followed: %u link%s inside the folders. Name a link to read it.\n",
		       sources->links, plural(sources->links));
	if (merge->dropped)
		printf("Missing: %" PRIu64 " event%s that the jobs could not write.\n",
		       merge->dropped, plural(merge->dropped));
}

static void print_causes(const struct rw_faults *faults, uint64_t causes)
{
	const char *before = "";

	for (size_t i = 0; i < faults->cause_count; i++) {
		if (causes >> i & 1) {
			printf("%s%s", before, faults->causes[i]);
			before = ", ";
		}
	}
	if (!*before)
		putchar('-');
}

static void print_evidence(const struct rw_faults *faults, const struct rw_ranked_port *port)
{
	const char *before = "; rose: ";

	print_causes(faults, port->causes);
	if (port->guilt == RW_GUILTY_BY_PEERS)
		fputs("; the port that its peers' faults share", stdout);
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (port->counters >> i & 1) {
			printf("%s%s", before, rw_nic_counters[i].name);
			before = ", ";
		}
	}
	putchar('\n');
}

/* Of the ports that are shown. */
static void print_shared_hosts(const struct rw_ranked_port *ports, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t same = 0, first = i;

		for (size_t j = count; j--;) {
			if (ports[j].port->host_number == ports[i].port->host_number) {
				same++;
				first = j;
			}
		}
		if (same > 1 && first == i)
			printf("%zu of these are on %s: look at that host before its cables.\n",
			       same, ports[i].port->host);
	}
}

static void print_guilty(const struct rw_ranking *ranking)
{
	const size_t shown = RW_MIN(ranking->guilty, MOST_PORTS);
	int hosts = strlen("HOST"), names = strlen("PORT");

	for (size_t i = 0; i < shown; i++) {
		hosts = RW_MAX(hosts, (int)strlen(ranking->ports[i].port->host));
		names = RW_MAX(names, (int)strlen(ranking->ports[i].port->name));
	}
	printf("\n%s%-*s  %-*s  PEERS  FAULTS  %9s  %-19s  CAUSE%s\n", rw_colour(RW_BOLD), hosts,
	       "HOST", names, "PORT", "OUTAGE", "LAST", rw_colour(RW_PLAIN));
	for (const struct rw_ranked_port *port = ranking->ports; port < ranking->ports + shown;
	     port++) {
		printf("%s%-*s  %-*s%s  %5u  %6u  ", rw_colour(RW_RED), hosts, port->port->host,
		       names, port->port->name, rw_colour(RW_PLAIN), port->peers, port->faults);
		if (port->outage_seconds > 0)
			printf("%7.1f s", port->outage_seconds);
		else
			printf("%9s", "-");
		printf("  %s  ", moment_of(port->last, false).text);
		print_evidence(ranking->faults, port);
	}
	print_rest(ranking->guilty - shown, "--json");
	print_shared_hosts(ranking->ports, shown);
}

static void print_group(const struct rw_faults *faults, const struct rw_ranked_port *ports)
{
	const uint32_t size = ports->group_size;
	uint64_t causes = 0;
	double last = 0;

	for (uint32_t i = 0; i < size; i++) {
		if (i < MOST_OF_A_GROUP)
			printf("%s%s %s",
			       !i          ? ""
			       : size == 2 ? " and "
					   : ", ",
			       ports[i].port->host, ports[i].port->name);
		causes |= ports[i].causes;
		last = RW_MAX(last, ports[i].last);
	}
	if (size > MOST_OF_A_GROUP)
		printf(" and %u more", size - MOST_OF_A_GROUP);
	fputs(": ", stdout);
	print_causes(faults, causes);
	printf(", last at %s. %s\n", moment_of(last, false).text,
	       size == 2          ? "Either end, or the way between."
	       : ports->peers < 2 ? "The first has the most bad links."
				  : "Look at what they share: a switch, or flow control.");
}

static void print_groups(const struct rw_ranking *ranking)
{
	size_t count = 0;

	print_heading("UNDECIDED");
	for (size_t i = ranking->guilty; i < ranking->count; i += ranking->ports[i].group_size) {
		if (count++ < MOST_GROUPS)
			print_group(ranking->faults, &ranking->ports[i]);
	}
	print_rest(count - RW_MIN(count, MOST_GROUPS), "--json");
	puts("The records of their other peers may tell, and so may railweave bench allpairs.");
}

static void print_optional(const char *before, const char *text)
{
	if (text)
		printf("%s%s", before, text);
}

static void print_event(const struct rw_event *event)
{
	const bool receives = event->direction && !strcmp(event->direction, "receive");
	const char *before = " [";
	const cJSON *counter;

	printf("%s  %s", moment_of(event->time, false).text, event->host);
	print_optional(" ", event->port);
	print_optional(receives ? " <- " : " -> ", event->peer_host);
	print_optional(" ", event->peer_port);
	printf("  %s", event->word);
	print_optional(", ", event->cause);
	if (!isnan(event->seconds))
		printf(", %.1f s", event->seconds);
	print_optional(", blame ", event->blame_word);
	print_optional(", job ", event->job);
	print_optional(", rank ", event->rank);
	print_optional(": ", event->text);
	cJSON_ArrayForEach(counter, event->counters) {
		printf("%s%s +%.15g%s", before, counter->string, counter->valuedouble,
		       counter->next ? "" : "]");
		before = ", ";
	}
	putchar('\n');
}

static void print_events(const struct rw_merge *merge)
{
	struct rw_event event;

	print_heading("LATEST EVENTS");
	for (size_t i = merge->line_count; i--;) {
		if (rw_event_parse(merge->lines[i].line, &event))
			continue;
		print_event(&event);
		rw_event_free(&event);
	}
	print_rest(merge->events - merge->line_count, "--last");
}

void rw_events_print(const struct rw_merge *merge, const struct rw_sources *sources,
		     const struct rw_ranking *ranking)
{
	print_extent(merge, sources);
	print_losses(merge, sources);
	if (ranking->guilty)
		print_guilty(ranking);
	if (ranking->count > ranking->guilty)
		print_groups(ranking);
	if (merge->events && !ranking->count)
		puts("No port is at fault.");
	if (merge->line_count)
		print_events(merge);
}
