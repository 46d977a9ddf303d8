/* A verdict for people and for programs. */
#ifndef RW_CLI_DRAIN_VERDICT_REPORT_H
#define RW_CLI_DRAIN_VERDICT_REPORT_H

#include "cli/drain/verdict.h"
#include "cli/json.h"

void rw_verdict_print(const struct rw_verdict *verdict, const char *port);
void rw_verdict_add_to_json(const struct rw_verdict *verdict, json_t *report);

#endif
