#include "cli/watch/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/output.h"

#define CELL_BYTES 192

#define PROCESSES (1u << RW_SCOPE_PROCESS)
#define PORTS (1u << RW_SCOPE_PORT)
#define PEERS (1u << RW_SCOPE_PEER)
#define ALL (PROCESSES | PORTS | PEERS)

enum cell_kind {
	CELL_HOST,
	CELL_NAME,
	CELL_PROGRAM,
	CELL_NOTE,
	CELL_PID, /* from here on, aligned right */
	CELL_RANK,
	CELL_COUNT,
	CELL_BYTES_MOVED,
	CELL_RARE_BYTES, /* its column shows only if a row has some */
	CELL_RATE,
};

static const struct column {
	const char *title;
	unsigned scopes;
	enum cell_kind kind;
	unsigned field;
} columns[] = {
	{ "HOST", ALL, CELL_HOST, 0 },
	{ "PID", PROCESSES | PEERS, CELL_PID, 0 },
	{ "RANK", PROCESSES, CELL_RANK, 0 },
	{ "PROGRAM", PROCESSES, CELL_PROGRAM, 0 },
	{ "PORT", PORTS, CELL_NAME, 0 },
	{ "PEER", PEERS, CELL_NAME, 0 },
	{ "LINK", PORTS, CELL_RATE, RW_FIELD_LINK_RATE },
	{ "MEASURED", PORTS, CELL_RATE, RW_FIELD_MEASURED_RATE },
	{ "SENDING", ALL, CELL_RATE, RW_FIELD_SEND_RATE },
	{ "RECEIVING", ALL, CELL_RATE, RW_FIELD_RECEIVE_RATE },
	{ "SENT", ALL, CELL_BYTES_MOVED, RW_TOTAL_SENT_BYTES },
	{ "RECEIVED", ALL, CELL_BYTES_MOVED, RW_TOTAL_RECEIVED_BYTES },
	{ "STAGED", PROCESSES, CELL_RARE_BYTES, RW_FIELD_STAGED_BYTES },
	{ "SHADOW", PROCESSES, CELL_RARE_BYTES, RW_FIELD_SHADOW_BYTES },
	{ "CONNS", PROCESSES, CELL_COUNT, RW_FIELD_CONNECTIONS },
	{ "PATHS", ALL, CELL_COUNT, RW_FIELD_PATHS },
	{ "STALLS", ALL, CELL_COUNT, RW_TOTAL_STALLS },
	{ "FAILOVERS", ALL, CELL_COUNT, RW_TOTAL_FAILOVERS },
	{ "ERRORS", ALL, CELL_COUNT, RW_TOTAL_ERRORS },
	{ "", ALL, CELL_NOTE, 0 },
};

struct table {
	enum rw_scope scope;
	bool rates;
	size_t count;
	const struct rw_row **rows;
	bool has_some[RW_FIELDS];
	int widths[RW_ARRAY_SIZE(columns)];
};

static bool is_shown(const struct table *table, const struct column *column)
{
	if (!(column->scopes & 1u << table->scope))
		return false;
	if (column->kind == CELL_BYTES_MOVED)
		return !table->rates;
	if (column->kind == CELL_RARE_BYTES)
		return table->has_some[column->field];
	return table->rates || column->field < RW_FIELD_SEND_RATE;
}

static void format_scaled(double value, const char *unit, char *cell)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	size_t prefix = 0;

	for (; value >= 999.5 && prefix + 1 < RW_ARRAY_SIZE(prefixes); prefix++)
		value /= 1000;
	if (value > 0)
		snprintf(cell, CELL_BYTES, "%.3g %s%s", value, prefixes[prefix], unit);
	else
		snprintf(cell, CELL_BYTES, "-");
}

static bool port_is_down(const struct rw_row *row, enum rw_scope scope)
{
	return scope == RW_SCOPE_PORT && !row->values[RW_FIELD_UP];
}

static bool port_is_slow(const struct rw_row *row, enum rw_scope scope)
{
	return scope == RW_SCOPE_PORT && row->values[RW_FIELD_SLOW];
}

static bool port_is_cut_off(const struct rw_row *row, enum rw_scope scope)
{
	return scope == RW_SCOPE_PORT && row->values[RW_FIELD_MISSING_PATHS] &&
	       !row->values[RW_FIELD_PATHS] && !row->values[RW_FIELD_DRAINED];
}

static void format_note(const struct rw_row *row, enum rw_scope scope, char *cell)
{
	const uint64_t *values = row->values;

	*cell = '\0';
	if (port_is_down(row, scope))
		snprintf(cell, CELL_BYTES, values[RW_FIELD_DRAINED] ? "DRAINED, DOWN" : "DOWN");
	else if (values[RW_FIELD_DRAINED])
		snprintf(cell, CELL_BYTES,
			 values[RW_FIELD_CARRYING] ? "DRAINED, IN USE" : "DRAINED");
	else if (port_is_cut_off(row, scope))
		snprintf(cell, CELL_BYTES, "NO PATH");
	else if (port_is_slow(row, scope))
		snprintf(cell, CELL_BYTES, "SLOW");
	else if (values[RW_FIELD_BROKEN_CONNECTIONS])
		snprintf(cell, CELL_BYTES, "%" PRIu64 " BROKEN",
			 values[RW_FIELD_BROKEN_CONNECTIONS]);
	else if (values[RW_FIELD_SUSPECT_PATHS])
		snprintf(cell, CELL_BYTES, "%" PRIu64 " suspect", values[RW_FIELD_SUSPECT_PATHS]);
	else if (values[RW_FIELD_BORROWED_PATHS])
		snprintf(cell, CELL_BYTES, "%" PRIu64 " borrowed", values[RW_FIELD_BORROWED_PATHS]);
	else if (values[RW_FIELD_MISSING_PATHS])
		snprintf(cell, CELL_BYTES, "%" PRIu64 " missing", values[RW_FIELD_MISSING_PATHS]);
	else if (row->slow_elsewhere)
		snprintf(cell, CELL_BYTES, "%" PRIu64 " slow paths", values[RW_FIELD_SLOW_PATHS]);
	else if (row->slow_peer)
		snprintf(cell, CELL_BYTES, "slow path to %.*s %s",
			 (int)strcspn(row->slow_peer, " "), row->slow_peer, row->slow_remote_port);
}

static void format_cell(const struct table *table, const struct rw_row *row,
			const struct column *column, char *cell)
{
	const struct rw_counters_header *header = &row->process->header;
	uint64_t value = row->values[column->field];

	switch (column->kind) {
	case CELL_HOST:
		snprintf(cell, CELL_BYTES, "%s", header->host);
		break;
	case CELL_NAME:
		snprintf(cell, CELL_BYTES, "%s", row->name);
		break;
	case CELL_PROGRAM:
		snprintf(cell, CELL_BYTES, "%s", header->program);
		break;
	case CELL_NOTE:
		format_note(row, table->scope, cell);
		break;
	case CELL_PID:
		snprintf(cell, CELL_BYTES, "%lld", rw_watched_process_pid(row->process));
		break;
	case CELL_RANK:
		snprintf(cell, CELL_BYTES, "%s", *header->rank ? header->rank : "-");
		break;
	case CELL_COUNT:
		snprintf(cell, CELL_BYTES, "%" PRIu64, value);
		break;
	case CELL_BYTES_MOVED:
	case CELL_RARE_BYTES:
		format_scaled((double)value, "B", cell);
		break;
	case CELL_RATE:
		format_scaled((double)value * 8, "b/s", cell);
		break;
	}
}

static enum rw_colour colour_of(const struct rw_row *row, enum rw_scope scope)
{
	if (port_is_down(row, scope) || port_is_cut_off(row, scope) || port_is_slow(row, scope) ||
	    row->values[RW_FIELD_BROKEN_CONNECTIONS])
		return RW_RED;
	return rw_row_has_problem(row, scope) ? RW_YELLOW : RW_PLAIN;
}

static void measure(struct table *table)
{
	char cell[CELL_BYTES];

	for (size_t c = 0; c < RW_ARRAY_SIZE(columns); c++) {
		const unsigned field = columns[c].field;
		size_t width = strlen(columns[c].title);

		for (size_t i = 0; i < table->count; i++)
			table->has_some[field] |= table->rows[i]->values[field] != 0;
		if (!is_shown(table, &columns[c]) || columns[c].kind == CELL_NOTE)
			continue;
		if (columns[c].kind == CELL_RATE) /* so that the columns keep still */
			width = RW_MAX(width, strlen("99.9 Gb/s"));
		for (size_t i = 0; i < table->count; i++) {
			format_cell(table, table->rows[i], &columns[c], cell);
			width = RW_MAX(width, strlen(cell));
		}
		table->widths[c] = columns[c].kind >= CELL_PID ? (int)width : -(int)width;
	}
}

/* The heading if row is NULL. */
static void print_line(const struct table *table, const struct rw_row *row, FILE *out)
{
	char cell[CELL_BYTES];

	fputs(rw_colour(row ? colour_of(row, table->scope) : RW_BOLD), out);
	for (size_t c = 0; c < RW_ARRAY_SIZE(columns); c++) {
		const char *text = row ? cell : columns[c].title;

		if (!is_shown(table, &columns[c]))
			continue;
		if (row)
			format_cell(table, row, &columns[c], cell);
		if (*text || table->widths[c])
			fprintf(out, "%s%*s", c ? "  " : "", table->widths[c], text);
	}
	fprintf(out, "%s\n", rw_colour(RW_PLAIN));
}

static int by_interest(const void *left, const void *right, void *context)
{
	const struct table *table = context;
	const struct rw_row *rows[] = { *(const struct rw_row **)left,
					*(const struct rw_row **)right };
	double interest[2];

	for (int i = 0; i < 2; i++) {
		enum rw_colour colour = colour_of(rows[i], table->scope);

		interest[i] = (double)rows[i]->values[RW_FIELD_SEND_RATE] +
			      (double)rows[i]->values[RW_FIELD_RECEIVE_RATE];
		if (colour != RW_PLAIN)
			interest[i] = colour == RW_RED ? 2e20 : 1e20;
	}
	if (interest[0] != interest[1])
		return interest[0] > interest[1] ? -1 : 1;
	return rows[0] < rows[1] ? -1 : 1;
}

int rw_rows_print(const struct rw_rows *rows, enum rw_scope scope, bool rates, size_t most,
		  FILE *out)
{
	const size_t pointer = sizeof(const struct rw_row *);
	struct table table = { .scope = scope, .rates = rates, .count = rows->count };

	table.rows = calloc(rows->count + 1, pointer);
	if (!table.rows)
		return -ENOMEM;
	for (size_t i = 0; i < rows->count; i++)
		table.rows[i] = &rows->rows[i];
	if (rows->count > most) {
		qsort_r(table.rows, table.count, pointer, by_interest, &table);
		table.count = most - 1;
	}
	measure(&table);
	print_line(&table, NULL, out);
	for (size_t i = 0; i < table.count; i++)
		print_line(&table, table.rows[i], out);
	if (table.count < rows->count)
		fprintf(out, "%sand %zu more%s\n", rw_colour(RW_DIM), rows->count - table.count,
			rw_colour(RW_PLAIN));
	free(table.rows);
	return 0;
}
