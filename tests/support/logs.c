#include "support/logs.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_LINES 16384
#define PRINTED_LINES 80

struct line {
	atomic_bool complete;
	int rank;
	int level;
	uint64_t time;
	char text[1024]; /* NCCL keeps no more */
};

static struct book {
	atomic_uint count;
	struct line lines[MAX_LINES];
} * book;

static int own_rank;

void logs_reset(void)
{
	if (book)
		munmap(book, sizeof(*book));
	book = mmap(NULL, sizeof(*book), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(book != MAP_FAILED, "no memory for the log");
}

void logs_set_rank(int rank)
{
	own_rank = rank;
}

static void print_line(const struct line *line)
{
	fprintf(stderr, "  [end %d, %+.3f s] %s %s\n", line->rank,
		(double)(int64_t)(line->time - book->lines[0].time) / RW_SEC,
		line->level == NCCL_LOG_WARN ? "WARN" : "INFO", line->text);
}

void logs_capture(int level, unsigned long subsystems, const char *file, int line_number,
		  const char *format, ...)
{
	/* Relaxed, so that logging orders no threads and hides no race from the sanitizer. */
	unsigned index = atomic_fetch_add_explicit(&book->count, 1, memory_order_relaxed);
	struct line *line;
	va_list args;

	check(index < MAX_LINES, "the log is flooded: over %d lines", MAX_LINES);
	line = &book->lines[index];
	line->rank = own_rank;
	line->level = level;
	line->time = test_now();
	va_start(args, format);
	vsnprintf(line->text, sizeof(line->text), format, args);
	va_end(args);
	atomic_store(&line->complete, true);
	if (getenv("RW_TEST_VERBOSE"))
		print_line(line);
}

static unsigned line_count(void)
{
	unsigned count = atomic_load(&book->count);

	return RW_MIN(count, MAX_LINES);
}

static bool matches(struct line *line, int rank, int level, const char *query)
{
	if (!atomic_load(&line->complete) || (rank != ANY_END && rank != line->rank) ||
	    (level != ANY_LEVEL && level != line->level))
		return false;
	while (*query) {
		int length = (int)strcspn(query, "|");
		char piece[256];

		snprintf(piece, sizeof(piece), "%.*s", length, query);
		if (!strcasestr(line->text, piece))
			return false;
		query += length + (query[length] == '|');
	}
	return true;
}

int logs_count(int rank, enum nccl_log_level level, const char *query)
{
	int count = 0;

	for (unsigned i = 0; i < line_count(); i++)
		count += matches(&book->lines[i], rank, level, query);
	return count;
}

const char *logs_find(int rank, enum nccl_log_level level, const char *query)
{
	for (unsigned i = 0; i < line_count(); i++) {
		if (matches(&book->lines[i], rank, level, query))
			return book->lines[i].text;
	}
	return NULL;
}

void logs_expect_at(int rank, enum nccl_log_level level, const char *query, int least, int most,
		    const char *file, int line)
{
	int count = logs_count(rank, level, query);

	if (count >= least && count <= most)
		return;
	/* After an end's failure the scene prints the log. */
	if (!getenv("CMOCKA_TEST_ABORT"))
		logs_print();
	fail_test_at(file, line, "%d %s of end %d hold \"%s\", not %d to %d", count,
		     level == NCCL_LOG_WARN ? "warnings" : "lines", rank, query, least, most);
}

void logs_print(void)
{
	const unsigned count = line_count();

	for (unsigned i = 0; i < count; i++) {
		if (i == PRINTED_LINES / 2 && count > PRINTED_LINES) {
			fprintf(stderr, "  (%u more lines)\n", count - PRINTED_LINES);
			i = count - PRINTED_LINES / 2;
		}
		if (atomic_load(&book->lines[i].complete))
			print_line(&book->lines[i]);
	}
}
