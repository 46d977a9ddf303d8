/* What the parts of the fabric file's parser share. Each statement returns false with the cause. */
#ifndef SIM_PARSER_H
#define SIM_PARSER_H

#include "sim/spec/words.h"

#define SIM_MAX_DEFAULTS 8

struct sim_parser {
	struct sim_spec *spec;
	struct sim_error *error;
	unsigned statements; /* run so far, repeats included */
	const char *defaults[SIM_MAX_DEFAULTS];
	unsigned default_count;
	uint32_t host, nic, port; /* what the lines below apply to, or SIM_NONE */
	uint32_t repeat;          /* {n} */
	bool numbered;            /* the statement's name needs {n} after it */
};

/* Appends a zeroed element to an array of the spec. NULL past the limit. */
void *sim_parser_append(struct sim_parser *parser, void *array, uint32_t *count, size_t size,
			uint32_t limit, const char *what);

/* Splits a line after replacing {n} and {h}. */
bool sim_parser_split(struct sim_parser *parser, const char *text, struct sim_line *line);

/* Reads the name that a statement gives in its second word. */
bool sim_parser_name(struct sim_parser *parser, const struct sim_line *line, const char *form,
		     char out[SIM_NAME_MAX]);

bool sim_parse_optional_verb(const char *name, uint64_t *bits, struct sim_error *error);
uint32_t sim_find_switch(const struct sim_spec *spec, const char *name, struct sim_error *error);

bool sim_parse_host(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_gpu(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_nic(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_port(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_gid(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_defaults(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_switch(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_router(struct sim_parser *parser, struct sim_line *line);
bool sim_check_routers(struct sim_spec *spec, struct sim_error *error);
bool sim_parse_cable(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_fault(struct sim_parser *parser, struct sim_line *line);
bool sim_parse_fail(struct sim_parser *parser, struct sim_line *line);

/* Fills in what the file left open: addresses, LIDs, GID tables, PCI places. */
bool sim_spec_complete(struct sim_spec *spec, struct sim_error *error);

#endif
