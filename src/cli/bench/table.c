#include "cli/bench/table.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "cli/output.h"
#include "cli/text.h"

#define ELEMENT_BYTES 4
#define COLUMN 10

struct device_note {
	char name[RW_NAME_BYTES];
	int speed; /* Mbit/s */
};

static void introduce_transport(const struct rw_bench *bench,
				const struct rw_bench_transport *transport)
{
	const struct rw_net *net = &transport->net;
	char path[1024];

	snprintf(path, sizeof(path), "%s", net->path);
	if (bench->prints && net->abi)
		printf("# %s: ABI v%d, %s\n", transport->label, net->abi,
		       rw_text_make_printable(path));
	else if (bench->prints)
		printf("# %s: %s\n", transport->label, rw_text_make_printable(path));
	json_array_append_new(json_object_get(bench->report, "transports"),
			      json_pack("{s:o, s:o, s:o}", "name", rw_json_text(transport->label),
					"abi", net->abi ? json_integer(net->abi) : json_null(),
					"path", rw_json_text(net->path)));
}

void rw_bench_table_name_transports(const struct rw_bench *bench,
				    const struct rw_bench_transport *transports, int count)
{
	if (bench->prints)
		rw_bench_print_title(bench);
	json_object_set_new(bench->report, "transports", json_array());
	for (int i = 0; i < count; i++)
		introduce_transport(bench, &transports[i]);
}

static void introduce_rank(const struct rw_bench *bench, int rank, struct device_note *device)
{
	const struct rw_member *member = &bench->members[rank];

	rw_text_received(device->name, RW_NAME_BYTES);
	if (bench->prints) {
		printf("#  Rank %2d Pid %7d on %10s", rank, member->pid, member->host);
		if (*device->name)
			printf(" device %s, %g Gbit/s", device->name, device->speed / 1e3);
		putchar('\n');
	}
	json_array_append_new(json_object_get(bench->report, "ranks"),
			      json_pack("{s:i, s:o, s:i, s:o}", "rank", rank, "host",
					rw_json_text(member->host), "pid", member->pid, "device",
					rw_json_text(*device->name ? device->name : NULL)));
}

int rw_bench_table_introduce(struct rw_bench *bench, const struct rw_bench_transport *transports,
			     int count)
{
	const struct nccl_props_v12 *props = &transports[0].props;
	struct device_note mine = { .speed = props->speed }, *all;
	int err;

	snprintf(mine.name, sizeof(mine.name), "%s", transports[0].device_label);
	err = rw_bench_collect(bench, &mine, sizeof(mine), (void **)&all);
	if (err)
		return err;
	rw_bench_table_name_transports(bench, transports, count);
	json_object_update_new(bench->report, json_pack("{s:[], s:[]}", "ranks", "tables"));
	for (int rank = 0; all && rank < bench->team.ranks; rank++)
		introduce_rank(bench, rank, &all[rank]);
	free(all);
	return 0;
}

/* A bit for each. A transport with no chosen device uses them all. */
static unsigned flush_reasons(const struct rw_bench_transport *transport)
{
	struct nccl_props_v12 props;
	unsigned reasons = 0;

	if (transport->props.name)
		return 1U << rw_gpu_route_of(&transport->props).flush;
	for (int device = 0; device < transport->device_count; device++) {
		if (!rw_net_properties(&transport->net, device, &props))
			reasons |= 1U << rw_gpu_route_of(&props).flush;
	}
	return reasons;
}

int rw_bench_table_tell_flush(struct rw_bench *bench, const struct rw_bench_transport *transports,
			      int count)
{
	unsigned reasons = 0, *all;
	char text[256] = "";
	int err;

	if (!bench->plan->on_gpu)
		return 0;
	for (int i = 0; i < count; i++)
		reasons |= flush_reasons(&transports[i]);
	err = rw_bench_collect(bench, &reasons, sizeof(reasons), (void **)&all);
	if (!all)
		return err;
	for (int rank = 0; rank < bench->team.ranks; rank++)
		reasons |= all[rank];
	free(all);

	for (unsigned reason = RW_FLUSH_NEEDLESS + 1; reason < RW_FLUSH_REASONS; reason++) {
		if (reasons >> reason & 1)
			rw_append(text, sizeof(text), "%s%s", *text ? ", or " : "",
				  rw_flush_reason_text(reason));
	}
	if (bench->prints && *text)
		printf("# Receives are flushed as NCCL's Simple protocol would, %s %s.\n",
		       reasons >> RW_FLUSH_NEEDLESS & 1 ? "where" : "because", text);
	else if (bench->prints)
		puts("# NCCL would flush no receive here.");
	json_object_set_new(bench->report, "flush_reason", rw_json_text(*text ? text : NULL));
	return 0;
}

/* Inside NCCL they cannot be seen. */
static bool counts_flushes(const struct rw_bench_table *table)
{
	return table->bench->plan->on_gpu && !table->transports->communicator;
}

static void print_headings(const struct rw_bench_table *table, bool units)
{
	const struct rw_workload *workload = table->workload;

	printf("#%11s", units ? "(B)" : "size");
	if (workload->element)
		printf(" %11s %7s", units ? "(elements)" : "count", units ? "" : "type");
	for (int i = 0; i < table->columns; i++) {
		printf("  %*s%*s", COLUMN, units ? "(us)" : "time", COLUMN,
		       units ? "(GB/s)" : "algbw");
		if (workload->bus_factor)
			printf("%*s", COLUMN, units ? "(GB/s)" : "busbw");
		if (workload->always_checks)
			printf("%*s", COLUMN,
			       units                  ? "(ms)"
			       : workload->keeps_time ? "stall"
						      : "slowest");
		if (!units || i + 1 < table->columns)
			printf("%*s", COLUMN, units ? "" : "#wrong");
	}
	if (!units && table->columns > 1)
		printf("%*s", COLUMN, "speed-up");
	putchar('\n');
}

static void print_transport_names(const struct rw_bench_table *table)
{
	const struct rw_workload *workload = table->workload;
	const int width = COLUMN * (3 + !!workload->bus_factor + workload->always_checks);

	printf("#%*s", workload->element ? 31 : 11, "");
	for (int i = 0; i < table->columns; i++)
		printf("  %*s", width, table->transports[i].label);
	putchar('\n');
}

void rw_bench_table_begin(struct rw_bench_table *table)
{
	const struct rw_workload *workload = table->workload;
	const struct rw_bench *bench = table->bench;

	if (bench->report) {
		json_t *entry = json_pack("{s:s, s:[]}", "name", workload->name, "rows");

		if (!json_array_append_new(json_object_get(bench->report, "tables"), entry))
			table->rows = json_object_get(entry, "rows");
	}
	if (!bench->prints)
		return;
	rw_progress_clear();
	printf("#\n# %s%s: %s%s\n", rw_colour(RW_BOLD), workload->name, workload->summary,
	       rw_colour(RW_PLAIN));
	if (table->columns > 1)
		print_transport_names(table);
	print_headings(table, false);
	print_headings(table, true);
	fflush(stdout);
}

struct figures {
	double microseconds; /* for one operation */
	double algbw, busbw; /* GB/s */
	double longest_ms;
};

static struct figures figures_of(const struct rw_bench_table *table, const struct rw_sample *sample)
{
	double (*bus_factor)(int ranks) = table->workload->bus_factor;
	const double nanoseconds = (double)RW_MAX(sample->nanoseconds, 1);
	const double algbw = (double)sample->bytes / nanoseconds;

	return (struct figures){
		.microseconds = nanoseconds / 1e3 / (double)RW_MAX(sample->operations, 1),
		.algbw = algbw,
		.busbw = bus_factor ? algbw * bus_factor(table->bench->team.ranks) : algbw,
		.longest_ms = (double)sample->longest / 1e6,
	};
}

/* Slow links and small messages would otherwise read 0.00. */
static void print_figure(double value)
{
	printf(" %*.*f", COLUMN - 1, value >= 1e5 ? 0 : value >= 1 ? 2 : 4, value);
}

static void print_sample(const struct rw_bench_table *table, const struct rw_sample *sample)
{
	const struct figures figures = figures_of(table, sample);

	fputs("  ", stdout);
	print_figure(figures.microseconds);
	print_figure(figures.algbw);
	if (table->workload->bus_factor)
		print_figure(figures.busbw);
	if (table->workload->always_checks)
		print_figure(figures.longest_ms);
	if (!table->bench->plan->check)
		printf("%*s", COLUMN, "N/A");
	else if (sample->wrong)
		printf(" %s%*" PRIu64 "%s", rw_colour(RW_RED), COLUMN - 1, sample->wrong,
		       rw_colour(RW_PLAIN));
	else
		printf("%*d", COLUMN, 0);
}

static json_t *sample_to_json(const struct rw_bench_table *table, const struct rw_sample *sample)
{
	const struct figures figures = figures_of(table, sample);

	return json_pack(
		"{s:I, s:I, s:f, s:f, s:f, s:o, s:o, s:o}", "operations",
		(json_int_t)sample->operations, "bytes", (json_int_t)sample->bytes, "time_us",
		figures.microseconds, "algbw_GBps", figures.algbw, "busbw_GBps", figures.busbw,
		"longest_ms",
		table->workload->always_checks ? json_real(figures.longest_ms) : json_null(),
		"wrong",
		table->bench->plan->check ? json_integer((json_int_t)sample->wrong) : json_null(),
		"flushes",
		counts_flushes(table) ? json_integer((json_int_t)sample->flushes) : json_null());
}

static double speed_up(const struct rw_bench_table *table, const struct rw_sample *samples)
{
	return figures_of(table, &samples[1]).microseconds /
	       figures_of(table, &samples[0]).microseconds;
}

static void print_row(const struct rw_bench_table *table, size_t size,
		      const struct rw_sample *samples)
{
	rw_progress_clear();
	printf("%12zu", size);
	if (table->workload->element)
		printf(" %11zu %7s", size / ELEMENT_BYTES, table->workload->element);
	for (int i = 0; i < table->columns; i++)
		print_sample(table, &samples[i]);
	if (table->columns > 1)
		printf("%*.2f", COLUMN, speed_up(table, samples));
	putchar('\n');
	fflush(stdout);
}

static json_t *row_to_json(const struct rw_bench_table *table, size_t size,
			   const struct rw_sample *samples)
{
	json_t *row = json_pack("{s:I, s:[]}", "size", (json_int_t)size, "results");

	for (int i = 0; i < table->columns; i++)
		json_array_append_new(json_object_get(row, "results"),
				      sample_to_json(table, &samples[i]));
	if (table->columns > 1)
		json_object_set_new(row, "speed_up", rw_json_number(speed_up(table, samples)));
	return row;
}

void rw_bench_table_add_row(struct rw_bench_table *table, size_t size,
			    const struct rw_sample *samples)
{
	table->row_count++;
	for (int i = 0; i < table->columns; i++) {
		table->bandwidth_sum[i] += figures_of(table, &samples[i]).busbw;
		table->flushes[i] += samples[i].flushes;
	}
	if (table->bench->prints)
		print_row(table, size, samples);
	if (table->rows)
		json_array_append_new(table->rows, row_to_json(table, size, samples));
}

void rw_bench_table_end(const struct rw_bench_table *table)
{
	if (table->bench->prints && counts_flushes(table)) {
		fputs("# Flushes while timed  :", stdout);
		for (int i = 0; i < table->columns; i++)
			printf(" %" PRIu64, table->flushes[i]);
		putchar('\n');
	}
	if (!table->bench->prints || !table->workload->bus_factor)
		return;
	fputs("# Avg bus bandwidth    :", stdout);
	for (int i = 0; i < table->columns; i++)
		printf(" %g", table->bandwidth_sum[i] / (double)table->row_count);
	putchar('\n');
}

void rw_bench_table_conclude(const struct rw_bench *bench, uint64_t wrong)
{
	if (!bench->prints || !bench->plan->check)
		return;
	printf("# Wrong values         : %" PRIu64 " %s%s%s\n", wrong,
	       rw_colour(wrong ? RW_RED : RW_GREEN), wrong ? "FAILED" : "OK", rw_colour(RW_PLAIN));
}
