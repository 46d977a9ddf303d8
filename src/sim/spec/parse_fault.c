/* Faults and failing verbs, from a fabric file or from a running program. */
#include <errno.h>
#include <string.h>

#include "sim/spec/parser.h"

#define MAX_FAULTS 4096

#define FAULT(key, field, kind, min, max) \
	SIM_OPTION(key, struct sim_fault_spec, field, kind, min, max)

static const struct sim_option timing_options[] = {
	FAULT("at", at, TIME, 0, SIM_MAX_TIME),
	FAULT("after", after, SIZE, 1, 1ULL << 60),
	FAULT("for", duration, TIME, 1, SIM_MAX_TIME),
	FAULT("every", every, TIME, SIM_US, SIM_MAX_TIME),
	FAULT("times", times, NUMBER, 1, UINT32_MAX),
	{ 0 },
};

static const struct sim_option link_options[] = {
	SIM_FLAG("events", struct sim_fault_spec, events),
	FAULT("gid_delay", gid_delay, TIME, 0, SIM_MAX_TIME),
	FAULT("gid_shift", gid_shift, NUMBER, 0, 255),
	FAULT("lid", lid, NUMBER, 1, 0xbfff),
	{ 0 },
};

static const struct sim_option address_options[] = {
	SIM_FLAG("events", struct sim_fault_spec, events),
	FAULT("gid_shift", gid_shift, NUMBER, 0, 255),
	{ 0 },
};

static const struct sim_option unaddress_options[] = {
	SIM_FLAG("events", struct sim_fault_spec, events),
	FAULT("gid", gid, NUMBER, 1, 255),
	FAULT("gid_shift", gid_shift, NUMBER, 0, 255),
	{ 0 },
};

static const struct sim_option loss_options[] = {
	SIM_CHOICE("what", struct sim_fault_spec, what, "all, acks, data"),
	SIM_CHOICE("dir", struct sim_fault_spec, direction, "both, in, out"),
	FAULT("above", above, SIZE, 1, UINT32_MAX),
	SIM_FLAG("damage", struct sim_fault_spec, damage),
	{ 0 },
};

static const struct sim_option fatal_options[] = {
	SIM_CHOICE("when", struct sim_fault_spec, when, "due, acked"),
	{ 0 },
};

static const struct sim_option no_options[] = { { 0 } };

static const struct form {
	const char *name, *usage;
	enum sim_fault_kind kind;
	const struct sim_option *options;
	bool can_undo;
	enum sim_value_kind value;
	uint64_t min, max; /* max is 0 if it takes no value */
} forms[] = {
	{ "down", "down PORT", SIM_FAULT_DOWN, link_options, true, 0, 0, 0 },
	{ "pull", "pull PORT", SIM_FAULT_DOWN, link_options, true, 0, 0, 0 },
	{ "up", "up PORT", SIM_FAULT_UP, link_options, false, 0, 0, 0 },
	{ "plug", "plug PORT", SIM_FAULT_UP, link_options, false, 0, 0, 0 },
	{ "unaddress", "unaddress PORT", SIM_FAULT_UNADDRESS, unaddress_options, true, 0, 0, 0 },
	{ "address", "address PORT", SIM_FAULT_ADDRESS, address_options, false, 0, 0, 0 },
	{ "drop", "drop PORT", SIM_FAULT_DROP, loss_options, true, 0, 0, 0 },
	{ "hold", "hold PORT", SIM_FAULT_HOLD, loss_options, true, 0, 0, 0 },
	{ "rnr", "rnr PORT", SIM_FAULT_RNR, no_options, true, 0, 0, 0 },
	{ "rate", "rate PORT RATE", SIM_FAULT_RATE, no_options, true, SIM_VALUE_RATE, SIM_MIN_RATE,
	  SIM_MAX_RATE },
	{ "heal", "heal PORT", SIM_FAULT_HEAL, no_options, false, 0, 0, 0 },
	{ "lid", "lid PORT N", SIM_FAULT_LID, no_options, false, SIM_VALUE_NUMBER, 1, 0xbfff },
	{ "fatal", "fatal HOST:NIC", SIM_FAULT_FATAL, fatal_options, true, 0, 0, 0 },
	{ "revive", "revive HOST:NIC", SIM_FAULT_REVIVE, no_options, false, 0, 0, 0 },
	{ "hang", "hang HOST:NIC", SIM_FAULT_HANG, no_options, true, 0, 0, 0 },
	{ "error", "error PORT STATUS", SIM_FAULT_ERROR, no_options, false, SIM_VALUE_NUMBER, 1,
	  255 },
	{ "event", "event PORT NUMBER", SIM_FAULT_EVENT, no_options, false, SIM_VALUE_NUMBER, 8,
	  255 },
	{ "clock", "clock SCALE", SIM_FAULT_CLOCK, no_options, true, SIM_VALUE_SCALE, 1,
	  SIM_MAX_SCALE },
};

static const struct form *find_form(const struct sim_line *line, struct sim_error *error)
{
	for (size_t i = 0; line->word_count && i < SIM_COUNT(forms); i++) {
		if (!strcasecmp(line->words[0], forms[i].name))
			return &forms[i];
	}
	sim_refuse(error,
		   "unknown fault '%s'; the faults are down, pull, up, plug, unaddress, address, "
		   "drop, hold, rnr, rate, heal, lid, fatal, revive, hang, error, event and clock",
		   line->word_count ? line->words[0] : "");
	return NULL;
}

static bool parse_targets(const struct sim_spec *spec, const struct form *form,
			  struct sim_line *line, struct sim_fault_spec *fault,
			  struct sim_error *error)
{
	const char *peer = form->options == loss_options ? sim_line_take(line, "peer") : NULL;

	if (form->kind == SIM_FAULT_CLOCK) {
		if (fault->after)
			return sim_refuse(error, "after= needs a port");
		return spec->clock == SIM_CLOCK_SCALED ||
		       sim_refuse(error,
				  "this needs 'clock real scale=1' in the fabric file, above it");
	}
	fault->port = sim_find_port(spec, line->words[1], error);
	if (peer && fault->port != SIM_NONE)
		fault->peer = sim_find_port(spec, peer, error);
	return fault->port != SIM_NONE && (!peer || fault->peer != SIM_NONE);
}

static bool parse_percent(const struct form *form, struct sim_line *line,
			  struct sim_fault_spec *fault, struct sim_error *error)
{
	const char *text = form->options == loss_options ? sim_line_take(line, "percent") : NULL;
	uint64_t value;

	if (!text)
		return true;
	if (sim_parse_value("percent", text, SIM_VALUE_NUMBER, 1, 100, &value, error))
		value *= SIM_CERTAIN / 100;
	else if (!sim_parse_value("percent", text, SIM_VALUE_SCALE, 1, SIM_CERTAIN, &value, error))
		return sim_refuse(error, "percent is '%s', but must be from 0.001 to 100", text);
	fault->chance = (uint32_t)value;
	return true;
}

static bool check_timing(const struct form *form, struct sim_fault_spec *fault,
			 struct sim_error *error)
{
	if (fault->duration && !form->can_undo)
		return sim_refuse(error, "'%s' cannot be undone, so it takes no for=", form->name);
	if (fault->times > 1 && !fault->every && !fault->after)
		return sim_refuse(error, "times= needs every= or after=");
	if (fault->every && fault->every <= fault->duration)
		return sim_refuse(error, "every= must be longer than for=");
	if (!fault->times)
		fault->times = fault->every ? SIM_NEVER : 1;
	return true;
}

static bool parse_line(const struct sim_spec *spec, struct sim_line *line,
		       struct sim_fault_spec *fault, struct sim_error *error)
{
	const struct form *form = find_form(line, error);
	unsigned words;

	if (!form)
		return false;
	*fault = (struct sim_fault_spec){ .kind = form->kind,
					  .port = SIM_NONE,
					  .peer = SIM_NONE,
					  .chance = SIM_CERTAIN,
					  .events = true };
	words = form->max && form->kind != SIM_FAULT_CLOCK ? 3 : 2;
	if (!sim_line_expect(line, words, form->usage, error))
		return false;
	if (form->max && !sim_parse_value("the value", line->words[words - 1], form->value,
					  form->min, form->max, &fault->value, error))
		return false;
	return sim_line_apply(line, timing_options, fault, error) &&
	       sim_line_apply(line, form->options, fault, error) &&
	       parse_percent(form, line, fault, error) &&
	       parse_targets(spec, form, line, fault, error) && check_timing(form, fault, error) &&
	       sim_line_all_used(line, error);
}

bool sim_fault_parse(const struct sim_spec *spec, const char *text, struct sim_fault_spec *out,
		     struct sim_error *error)
{
	struct sim_line line;

	error->line = 0;
	return sim_line_split(&line, text, error) && parse_line(spec, &line, out, error);
}

bool sim_parse_fault(struct sim_parser *parser, struct sim_line *line)
{
	struct sim_spec *spec = parser->spec;
	struct sim_fault_spec *fault = sim_parser_append(parser, &spec->faults, &spec->fault_count,
							 sizeof(*fault), MAX_FAULTS, "faults");

	memmove(line->words, line->words + 1, --line->word_count * sizeof(line->words[0]));
	return fault && parse_line(spec, line, fault, parser->error);
}

static bool parse_errno(const char *text, uint32_t *out, struct sim_error *error)
{
	static const struct {
		const char *name;
		uint32_t value;
	} names[] = {
		{ "ENOMEM", ENOMEM },
		{ "EINVAL", EINVAL },
		{ "EIO", EIO },
		{ "EFAULT", EFAULT },
		{ "ETIMEDOUT", ETIMEDOUT },
		{ "ENODEV", ENODEV },
		{ "EPERM", EPERM },
		{ "EACCES", EACCES },
		{ "EAGAIN", EAGAIN },
		{ "EBUSY", EBUSY },
		{ "EOPNOTSUPP", EOPNOTSUPP },
		{ "ENETUNREACH", ENETUNREACH },
		{ "EMFILE", EMFILE },
		{ "ENOSPC", ENOSPC },
		{ "EPROTONOSUPPORT", EPROTONOSUPPORT },
	};
	uint64_t value;

	for (size_t i = 0; i < SIM_COUNT(names); i++) {
		if (!strcasecmp(text, names[i].name)) {
			*out = names[i].value;
			return true;
		}
	}
	if (!sim_parse_value("errno, unless a usual name such as EIO,", text, SIM_VALUE_NUMBER, 1,
			     4095, &value, error))
		return false;
	*out = (uint32_t)value;
	return true;
}

bool sim_parse_fail(struct sim_parser *parser, struct sim_line *line)
{
	static const struct sim_option options[] = {
		SIM_OPTION("nth", struct sim_fail_spec, nth, NUMBER, 1, UINT64_MAX),
		SIM_OPTION("times", struct sim_fail_spec, times, NUMBER, 1, UINT64_MAX),
		{ 0 },
	};
	struct sim_fail_spec fail = { .nth = 1, .times = 1, .err = ENOMEM, .host = SIM_NONE };
	const char *err = sim_line_take(line, "errno"), *host = sim_line_take(line, "host");
	struct sim_spec *spec = parser->spec;

	if (!sim_line_expect(line, 2, "fail VERB", parser->error) ||
	    !sim_line_apply(line, options, &fail, parser->error) ||
	    (err && !parse_errno(err, &fail.err, parser->error)))
		return false;
	fail.verbs = sim_find_verbs(line->words[1]);
	if (!fail.verbs)
		return sim_refuse(parser->error, "unknown verb '%s'", line->words[1]);
	if (host)
		fail.host = sim_find_host(spec, host);
	if (host && fail.host == SIM_NONE)
		return sim_refuse(parser->error, "there is no host %s above", host);
	if (spec->fail_count == SIM_MAX_FAILS)
		return sim_refuse(parser->error, "a file holds at most %d 'fail' lines",
				  SIM_MAX_FAILS);
	spec->fails[spec->fail_count++] = fail;
	return true;
}
