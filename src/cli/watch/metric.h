/* Pieces of Prometheus's text format. */
#ifndef RW_CLI_WATCH_METRIC_H
#define RW_CLI_WATCH_METRIC_H

#include <stdio.h>

void rw_metric_heading(const char *name, const char *help, const char *type, FILE *out);

/* `before` is "{" or ",". The value is printable already, so it holds no newline. */
void rw_metric_label(const char *before, const char *name, const char *value, FILE *out);

/* A whole metric, with no label. */
void rw_metric_gauge(const char *name, const char *help, size_t value, FILE *out);

#endif
