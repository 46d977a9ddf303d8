#include "cli/watch/render.h"

#include <inttypes.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/output.h"
#include "cli/text.h"
#include "cli/watch/table.h"

/* A busy connection always has open requests; only those that keep still are worth a line. */
#define STILL_SECONDS 2

/* In the order in which they get lines and are printed. */
enum section {
	SECTION_PORTS,
	SECTION_WAITS,
	SECTION_NICS,
	SECTION_PROCESSES,
	SECTION_PEERS,
	SECTIONS
};

#define SECTION_OVERHEAD 2 /* the heading, and an empty line after it */
#define SECTION_LEAST 2    /* one row, and the count of the rest */

static bool is_stuck(const struct rw_watched_process *process, const struct rw_counters_conn *conn)
{
	return conn->condition != RW_CONDITION_WORKING ||
	       rw_conn_still_seconds(process, conn) >= STILL_SECONDS;
}

static size_t count_stuck(const struct rw_snapshot *snapshot)
{
	size_t count = 0;

	for (size_t p = 0; p < snapshot->count; p++) {
		for (size_t c = 0; c < snapshot->processes[p].conn_count; c++)
			count +=
				is_stuck(&snapshot->processes[p], &snapshot->processes[p].conns[c]);
	}
	return count;
}

static void print_requests(const struct rw_counters_conn *conn, FILE *out)
{
	static const char *const phrases[RW_WAIT_KINDS][2] = {
		[RW_WAIT_OFFER] = { "send waits for an offer", "sends wait for an offer" },
		[RW_WAIT_ACK] = { "send waits for an ACK", "sends wait for an ACK" },
		[RW_WAIT_DATA] = { "receive waits for data", "receives wait for data" },
		[RW_WAIT_FLUSH] = { "flush waits for the GPU", "flushes wait for the GPU" },
	};
	const char *before = "";

	for (unsigned wait = 0; wait < RW_WAIT_KINDS; wait++) {
		unsigned count = conn->waiting[wait];

		if (count) {
			fprintf(out, "%s%u %s", before, count, phrases[wait][count > 1]);
			before = ", ";
		}
	}
	if (!*before)
		fputs("no request is open", out);
}

static void print_stuck(const struct rw_watched_process *process,
			const struct rw_counters_conn *conn, FILE *out)
{
	static const char *const conditions[] = {
		[RW_CONDITION_WORKING] = "",
		[RW_CONDITION_NO_PATH] = "; NO PATH",
		[RW_CONDITION_FAILED] = "; FAILED",
	};

	fprintf(out, "%s%s pid %lld %s %s: ",
		rw_colour(conn->condition == RW_CONDITION_WORKING ? RW_PLAIN : RW_RED),
		process->header.host, rw_watched_process_pid(process),
		conn->sending ? "to" : "from", process->peers[conn->peer].name);
	print_requests(conn, out);
	if (conn->still_since)
		fprintf(out, ", still for %" PRIu64 " s", rw_conn_still_seconds(process, conn));
	fprintf(out, "%s%s\n", conditions[conn->condition], rw_colour(RW_PLAIN));
}

static void print_rest(size_t count, FILE *out)
{
	if (count)
		fprintf(out, "%sand %zu more%s\n", rw_colour(RW_DIM), count, rw_colour(RW_PLAIN));
}

static void print_waits(const struct rw_snapshot *snapshot, size_t count, size_t most, FILE *out)
{
	size_t shown = count > most ? most - 1 : count, left = shown;

	fprintf(out, "%sWAITING%s\n", rw_colour(RW_BOLD), rw_colour(RW_PLAIN));
	for (int working = 0; working < 2; working++) {
		for (size_t p = 0; p < snapshot->count; p++) {
			const struct rw_watched_process *process = &snapshot->processes[p];

			for (size_t c = 0; c < process->conn_count && left; c++) {
				const struct rw_counters_conn *conn = &process->conns[c];

				if (is_stuck(process, conn) &&
				    (conn->condition == RW_CONDITION_WORKING) == working) {
					print_stuck(process, conn, out);
					left--;
				}
			}
		}
	}
	print_rest(count - shown, out);
}

/* In the order in which they are printed. */
enum nic_news {
	NIC_RISING, /* or silent */
	NIC_NOT_ZERO,
	NIC_NOTHING,
};

static enum nic_news news_of_value(const struct rw_nic_value *value)
{
	return value->rise ? NIC_RISING : value->value ? NIC_NOT_ZERO : NIC_NOTHING;
}

static enum nic_news news_of(const struct rw_nic_port *port)
{
	enum nic_news news = port->answered ? NIC_NOTHING : NIC_RISING;

	for (unsigned i = 0; i < port->count; i++)
		news = RW_MIN(news, news_of_value(&port->values[i]));
	return news;
}

static size_t count_nic_rows(const struct rw_nics *nics)
{
	size_t count = 0;

	for (size_t i = 0; i < nics->count; i++)
		count += news_of(&nics->ports[i]) != NIC_NOTHING;
	return count;
}

static void print_nic_port(const struct rw_nic_port *port, FILE *out)
{
	const char *before = "  ";
	char name[sizeof(port->name)];

	fputs(rw_text_make_printable(memcpy(name, port->name, sizeof(name))), out);
	if (!port->answered)
		fprintf(out, "  %sNO ANSWER%s: its firmware may hang. See dmesg.",
			rw_colour(RW_RED), rw_colour(RW_PLAIN));
	for (enum nic_news news = NIC_RISING; news < NIC_NOTHING; news++) {
		for (const struct rw_nic_value *at = port->values; at < port->values + port->count;
		     at++) {
			if (news_of_value(at) != news)
				continue;
			fprintf(out, "%s%s %" PRIu64, before, at->name, at->value);
			if (at->rise)
				fprintf(out, " %s(+%" PRIu64 ")%s", rw_colour(RW_YELLOW), at->rise,
					rw_colour(RW_PLAIN));
			before = ", ";
		}
	}
	fputc('\n', out);
}

static void print_nics(const struct rw_nics *nics, size_t count, size_t most, FILE *out)
{
	size_t shown = count > most ? most - 1 : count, left = shown;

	fprintf(out, "%sNIC COUNTERS%s\n", rw_colour(RW_BOLD), rw_colour(RW_PLAIN));
	for (enum nic_news news = NIC_RISING; news < NIC_NOTHING; news++) {
		for (size_t i = 0; i < nics->count && left; i++) {
			if (news_of(&nics->ports[i]) == news) {
				print_nic_port(&nics->ports[i], out);
				left--;
			}
		}
	}
	print_rest(count - shown, out);
}

static size_t take(size_t *lines, size_t wanted)
{
	size_t taken = RW_MIN(*lines, wanted);

	*lines -= taken;
	return taken;
}

/* Gives each section a few rows while there is room, and then the rest to the first. */
static void share_lines(const size_t *needs, size_t lines, size_t *shares)
{
	for (int s = 0; s < SECTIONS; s++) {
		size_t least = RW_MIN(needs[s], SECTION_LEAST);

		shares[s] = 0;
		if (least && lines >= SECTION_OVERHEAD + least)
			shares[s] = take(&lines, SECTION_OVERHEAD + least) - SECTION_OVERHEAD;
	}
	for (int s = 0; s < SECTIONS; s++) {
		if (shares[s])
			shares[s] += take(&lines, needs[s] - shares[s]);
	}
}

static size_t print_notices(const struct rw_snapshot *snapshot, FILE *out)
{
	if (!snapshot->count)
		fputs("No process that uses Railweave was found. Run this on the job's host, as "
		      "its "
		      "user or as root.\n",
		      out);
	if (snapshot->forbidden)
		fprintf(out,
			"Not shown: %u of other users. Run this as root, or give the job "
			"NCCL_RAILWEAVE_COUNTERS=group or all.\n",
			snapshot->forbidden);
	if (snapshot->unknown_format)
		fprintf(out,
			"Not shown: %u with counters of another format. Use the railweave that "
			"came "
			"with their plugin.\n",
			snapshot->unknown_format);
	return (size_t)!snapshot->count + !!snapshot->forbidden + !!snapshot->unknown_format;
}

int rw_render_text(const struct rw_summary *summary, size_t lines, FILE *out)
{
	static const enum rw_scope scopes[SECTIONS] = {
		[SECTION_PORTS] = RW_SCOPE_PORT,
		[SECTION_PROCESSES] = RW_SCOPE_PROCESS,
		[SECTION_PEERS] = RW_SCOPE_PEER,
	};
	const struct rw_rows *tables[SECTIONS] = {
		[SECTION_PORTS] = &summary->host_ports,
		[SECTION_PROCESSES] = &summary->scopes[RW_SCOPE_PROCESS],
		[SECTION_PEERS] = &summary->scopes[RW_SCOPE_PEER],
	};
	size_t needs[SECTIONS], shares[SECTIONS];
	size_t used = print_notices(summary->snapshot, out);
	int err = 0;

	lines = lines ? lines + 1 : SIZE_MAX; /* the last section has no empty line */
	take(&lines, used);
	for (int s = 0; s < SECTIONS; s++)
		needs[s] = tables[s] ? tables[s]->count : 0;
	needs[SECTION_WAITS] = count_stuck(summary->snapshot);
	needs[SECTION_NICS] = count_nic_rows(&summary->nics);
	share_lines(needs, lines, shares);

	for (int s = 0, printed = 0; s < SECTIONS && !err; s++) {
		if (!shares[s])
			continue;
		if (printed++)
			fputc('\n', out);
		if (tables[s])
			err = rw_rows_print(tables[s], scopes[s], summary->has_rates, shares[s],
					    out);
		else if (s == SECTION_NICS)
			print_nics(&summary->nics, needs[s], shares[s], out);
		else
			print_waits(summary->snapshot, needs[s], shares[s], out);
	}
	return err;
}
