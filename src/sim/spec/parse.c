/* A fabric file's structure: lines, blocks and repeats, and the statements about the whole. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "sim/spec/parser.h"

#define FORMAT_VERSION 2
#define MAX_FILE_SIZE (1 << 20)
#define MAX_STATEMENTS 50000
#define MAX_REPEATS 1024
#define UNSET SIM_NEVER

void *sim_parser_append(struct sim_parser *parser, void *array, uint32_t *count, size_t size,
			uint32_t limit, const char *what)
{
	char *items;

	if (*count >= limit) {
		sim_refuse(parser->error, "a fabric holds at most %u %s", limit, what);
		return NULL;
	}
	memcpy(&items, array, sizeof(items));
	if (!(*count & (*count - 1))) {
		items = sim_must(reallocarray(items, *count ? 2 * (size_t)*count : 1, size));
		memcpy(array, &items, sizeof(items));
	}
	return memset(items + size * (*count)++, 0, size);
}

/* Reads {n}, {h}, {n+K} or {h+K}. Returns the text after it, or NULL. */
static const char *read_counter(const struct sim_parser *parser, const char *text,
				unsigned long *value)
{
	int letter = tolower((unsigned char)text[1]);
	char *end;

	if (letter != 'n' && letter != 'h')
		return NULL;
	*value = letter == 'n' ? parser->repeat : parser->host == SIM_NONE ? 0 : parser->host;
	text += 2;
	if (*text == '+' && isdigit((unsigned char)text[1])) {
		*value += strtoul(text + 1, &end, 10);
		text = end;
	}
	return *text == '}' ? text + 1 : NULL;
}

bool sim_parser_split(struct sim_parser *parser, const char *text, struct sim_line *line)
{
	char expanded[SIM_LINE_MAX + 32];
	size_t length = 0;

	while (*text && *text != '#') {
		unsigned long value;

		if (length >= SIM_LINE_MAX)
			return sim_refuse(parser->error, "the line is longer than %d bytes",
					  SIM_LINE_MAX);
		if (*text != '{') {
			expanded[length++] = *text++;
			continue;
		}
		text = read_counter(parser, text, &value);
		if (!text)
			return sim_refuse(parser->error, "braces hold n or h, as in {n} or {h+1}");
		length += (size_t)sprintf(expanded + length, "%lu", value);
	}
	expanded[length] = '\0';
	return sim_line_split(line, expanded, parser->error);
}

bool sim_parser_name(struct sim_parser *parser, const struct sim_line *line, const char *form,
		     char out[SIM_NAME_MAX])
{
	char name[SIM_LINE_MAX + 16];

	if (!sim_line_expect(line, 2, form, parser->error))
		return false;
	if (!parser->numbered)
		return sim_parse_name(line->words[1], out, SIM_NAME_MAX, parser->error);
	snprintf(name, sizeof(name), "%s%u", line->words[1], parser->repeat);
	return sim_parse_name(name, out, SIM_NAME_MAX, parser->error);
}

static bool parse_version(struct sim_parser *parser, struct sim_line *line)
{
	uint64_t version;

	if (parser->spec->version)
		return sim_refuse(parser->error, "'fabric' may be given only once");
	if (!sim_line_expect(line, 2, "fabric 2", parser->error) ||
	    !sim_parse_value("the version", line->words[1], SIM_VALUE_NUMBER, 1, UINT32_MAX,
			     &version, parser->error))
		return false;
	if (version > FORMAT_VERSION)
		return sim_refuse(
			parser->error,
			"this release reads versions up to %d, not %s; install a newer Railweave",
			FORMAT_VERSION, line->words[1]);
	parser->spec->version = (uint32_t)version;
	return true;
}

static bool parse_seed(struct sim_parser *parser, struct sim_line *line)
{
	return sim_line_expect(line, 2, "seed N", parser->error) &&
	       sim_parse_value("the seed", line->words[1], SIM_VALUE_NUMBER, 0, UINT64_MAX,
			       &parser->spec->seed, parser->error);
}

static bool parse_clock(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_spec *spec = parser->spec;
	const char *scale;

	if (!sim_line_expect(line, 2, "clock real|virtual", parser->error))
		return false;
	if (!strcasecmp(line->words[1], "virtual")) {
		spec->clock = SIM_CLOCK_VIRTUAL;
		return true;
	}
	if (strcasecmp(line->words[1], "real") != 0)
		return sim_refuse(parser->error, "the clock is real or virtual, not '%s'",
				  line->words[1]);
	scale = sim_line_take(line, "scale");
	spec->clock = scale ? SIM_CLOCK_SCALED : SIM_CLOCK_REAL;
	return !scale || sim_parse_value("scale", scale, SIM_VALUE_SCALE, 1, SIM_MAX_SCALE,
					 &spec->scale, parser->error);
}

#define COST(key, field) SIM_OPTION(key, struct sim_costs, field, TIME, 0, 3600 * SIM_SECOND)

static bool parse_cost(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		COST("latency", latency),
		COST("fetch", fetch),
		COST("doorbell", doorbell),
		COST("poll", poll),
		COST("completion", completion),
		COST("command", command),
		COST("register", per_gib),
		COST("resolve", resolve),
		{ 0 },
	};

	return sim_line_expect(line, 1, "cost", parser->error) &&
	       sim_line_apply(line, options, &parser->spec->cost, parser->error);
}

static bool parse_random(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_OPTION("jitter", struct sim_spec, jitter, TIME, 0, 60 * SIM_SECOND),
		SIM_CHOICE("reorder", struct sim_spec, reorder, "none, lines, words"),
		SIM_FLAG("short_polls", struct sim_spec, short_polls),
		SIM_FLAG("reuse", struct sim_spec, reuse),
		{ 0 },
	};

	return sim_line_expect(line, 1, "random", parser->error) &&
	       sim_line_apply(line, options, parser->spec, parser->error);
}

static bool parse_copy_limit(struct sim_parser *parser, struct sim_line *line)
{
	return sim_line_expect(line, 2, "copy_limit SIZE", parser->error) &&
	       sim_parse_value("the limit", line->words[1], SIM_VALUE_SIZE, 1024, SIM_NEVER,
			       &parser->spec->copy_limit, parser->error);
}

static bool parse_without(struct sim_parser *parser, struct sim_line *line)
{
	for (unsigned i = 1; i < line->word_count; i++) {
		if (!sim_parse_optional_verb(line->words[i], &parser->spec->absent, parser->error))
			return false;
	}
	return line->word_count > 1 || sim_refuse(parser->error, "the form is 'without VERB...'");
}

/* A statement owns the deeper ones that follow it, and they repeat with it. */
static const struct statement {
	const char *keyword;
	bool (*parse)(struct sim_parser *parser, struct sim_line *line);
	unsigned depth;
	bool repeats;
} statements[] = {
	{ "fabric", parse_version, 0, false },   { "seed", parse_seed, 0, false },
	{ "clock", parse_clock, 0, false },      { "cost", parse_cost, 0, false },
	{ "random", parse_random, 0, false },    { "copy_limit", parse_copy_limit, 0, false },
	{ "without", parse_without, 0, false },  { "defaults", sim_parse_defaults, 0, false },
	{ "switch", sim_parse_switch, 0, true }, { "router", sim_parse_router, 0, false },
	{ "cable", sim_parse_cable, 0, false },  { "fault", sim_parse_fault, 0, false },
	{ "fail", sim_parse_fail, 0, false },    { "host", sim_parse_host, 0, true },
	{ "nic", sim_parse_nic, 1, true },       { "gpu", sim_parse_gpu, 1, true },
	{ "port", sim_parse_port, 2, false },    { "gid", sim_parse_gid, 2, false },
};

/* A line that holds a statement. */
struct step {
	const struct statement *statement;
	const char *text;
	unsigned line;
	uint32_t count;
	bool counted, numbered;
};

static bool read_step(struct sim_parser *parser, struct sim_line *line, struct step *step)
{
	const char *count = NULL;
	uint64_t value = 1;

	for (size_t i = 0; i < SIM_COUNT(statements) && !step->statement; i++) {
		if (!strcasecmp(line->words[0], statements[i].keyword))
			step->statement = &statements[i];
	}
	if (!step->statement)
		return sim_refuse(parser->error, "unknown keyword '%s'", line->words[0]);
	if (step->statement->repeats)
		count = sim_line_take(line, "count");
	if (count && !sim_parse_value("count", count, SIM_VALUE_NUMBER, 1, MAX_REPEATS, &value,
				      parser->error))
		return false;
	step->count = (uint32_t)value;
	step->counted = count;
	step->numbered = count && line->word_count > 1 && !strchr(line->words[1], '{');
	return true;
}

static bool run_step(struct sim_parser *parser, const struct step *step)
{
	const struct statement *statement = step->statement;
	struct sim_line line;

	parser->error->line = step->line;
	if (++parser->statements > MAX_STATEMENTS)
		return sim_refuse(parser->error, "the file expands to over %d statements",
				  MAX_STATEMENTS);
	if (statement->depth < 2)
		parser->nic = SIM_NONE;
	if (statement->depth < 1)
		parser->host =
			statement->parse == sim_parse_host ? parser->spec->host_count : SIM_NONE;
	if (statement->parse == sim_parse_defaults) {
		if (parser->default_count == SIM_MAX_DEFAULTS)
			return sim_refuse(parser->error, "a file holds at most %d 'defaults' lines",
					  SIM_MAX_DEFAULTS);
		parser->defaults[parser->default_count++] = step->text;
	}
	parser->numbered = step->numbered;
	if (!sim_parser_split(parser, step->text, &line))
		return false;
	if (statement->repeats)
		sim_line_take(&line, "count");
	return statement->parse(parser, &line) && sim_line_all_used(&line, parser->error);
}

static bool run_block(struct sim_parser *parser, const struct step *step, const struct step *end)
{
	uint32_t outer = parser->repeat;

	while (step < end) {
		const struct step *next = step + 1;

		while (next < end && next->statement->depth > step->statement->depth)
			next++;
		for (uint32_t n = 0; n < step->count; n++) {
			parser->repeat = step->counted ? n : outer;
			if (!run_step(parser, step) || !run_block(parser, step + 1, next))
				return false;
		}
		step = next;
	}
	return true;
}

/* Cuts off the first line, which may end in LF, CRLF or CR. Returns the rest. */
static char *cut_line(char *text)
{
	char *end = text + strcspn(text, "\r\n");
	size_t ending = !*end ? 0 : end[0] == '\r' && end[1] == '\n' ? 2 : 1;

	*end = '\0';
	return end + ending;
}

static bool read_steps(struct sim_parser *parser, char *text, struct step **steps, uint32_t *count)
{
	struct sim_line line;

	for (parser->error->line = 1; *text; parser->error->line++) {
		char *rest = cut_line(text);
		struct step *step;

		if (!sim_line_split(&line, text, parser->error))
			return false;
		if (line.word_count) {
			if (!*count && strcasecmp(line.words[0], "fabric") != 0)
				return sim_refuse(parser->error,
						  "a fabric file starts with 'fabric 2'");
			step = sim_parser_append(parser, steps, count, sizeof(*step),
						 MAX_STATEMENTS, "statements");
			if (!step || !read_step(parser, &line, step))
				return false;
			step->text = text;
			step->line = parser->error->line;
		}
		text = rest;
	}
	parser->error->line = 0;
	return *count || sim_refuse(parser->error, "the file is empty; it starts with 'fabric 2'");
}

static struct sim_spec *new_spec(void)
{
	struct sim_spec *spec = sim_zalloc(1, sizeof(*spec));

	spec->seed = 1;
	spec->scale = 1000;
	spec->copy_limit = SIM_NEVER;
	spec->cost = (struct sim_costs){ .latency = SIM_US,
					 .fetch = 500,
					 .doorbell = 150,
					 .poll = 20,
					 .completion = 60,
					 .command = UNSET,
					 .per_gib = UNSET,
					 .resolve = SIM_SECOND };
	spec->switches = sim_zalloc(1, sizeof(*spec->switches));
	spec->switches[0] =
		(struct sim_switch_spec){ .name = "default", .mtu = 4096, .router = SIM_NONE };
	spec->switch_count = 1;
	return spec;
}

static void complete_costs(struct sim_spec *spec)
{
	bool modelled = spec->clock == SIM_CLOCK_VIRTUAL;

	if (spec->cost.command == UNSET)
		spec->cost.command = modelled ? 300 * SIM_US : 0;
	if (spec->cost.per_gib == UNSET)
		spec->cost.per_gib = modelled ? 80 * SIM_MS : 0;
}

struct sim_spec *sim_spec_parse(const char *text, size_t size, struct sim_error *error)
{
	struct sim_parser parser = { .error = error, .host = SIM_NONE, .nic = SIM_NONE };
	struct step *steps = NULL;
	uint32_t count = 0;
	char *copy;
	bool parsed;

	error->line = 0;
	if (memchr(text, '\0', size)) {
		sim_refuse(error, "the file is UTF-16 or binary; save it as UTF-8");
		return NULL;
	}
	copy = sim_must(strndup(text, size));
	parser.spec = new_spec();
	parsed = read_steps(&parser, copy, &steps, &count) &&
		 run_block(&parser, steps, steps + count) && sim_spec_complete(parser.spec, error);
	free(steps);
	free(copy);
	if (!parsed) {
		sim_spec_free(parser.spec);
		return NULL;
	}
	complete_costs(parser.spec);
	return parser.spec;
}

void sim_spec_free(struct sim_spec *spec)
{
	if (!spec)
		return;
	free(spec->hosts);
	free(spec->nics);
	free(spec->ports);
	free(spec->gpus);
	free(spec->switches);
	free(spec->faults);
	free(spec);
}

bool sim_spec_reseed(struct sim_spec *spec, struct sim_error *error)
{
	const char *seed = getenv("RAILWEAVE_SIM_SEED");

	return !seed || !*seed ||
	       sim_parse_value("RAILWEAVE_SIM_SEED", seed, SIM_VALUE_NUMBER, 0, UINT64_MAX,
			       &spec->seed, error);
}

char *sim_read_file(const char *path, size_t *size, struct sim_error *error)
{
	FILE *file = fopen(path, "re");
	char *text;

	error->line = 0;
	if (!file) {
		sim_refuse(error, "cannot open it: %s", strerror(errno));
		return NULL;
	}
	text = sim_must(malloc(MAX_FILE_SIZE + 1));
	*size = fread(text, 1, MAX_FILE_SIZE + 1, file);
	if (ferror(file) || *size > MAX_FILE_SIZE) {
		sim_refuse(error, "cannot read it: %s",
			   ferror(file) ? strerror(errno) : "a fabric file holds at most 1 MiB");
		free(text);
		text = NULL;
	} else {
		text[*size] = '\0';
	}
	fclose(file);
	return text;
}
