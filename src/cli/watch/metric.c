#include "cli/watch/metric.h"

void rw_metric_heading(const char *name, const char *help, const char *type, FILE *out)
{
	fprintf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name, type);
}

void rw_metric_label(const char *before, const char *name, const char *value, FILE *out)
{
	fprintf(out, "%s%s=\"", before, name);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			fputc('\\', out);
		fputc(*value, out);
	}
	fputc('"', out);
}

void rw_metric_gauge(const char *name, const char *help, size_t value, FILE *out)
{
	rw_metric_heading(name, help, "gauge", out);
	fprintf(out, "%s %zu\n", name, value);
}
