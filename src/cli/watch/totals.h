/*
 * Totals of this host's record, for metrics that outlast the jobs and the record's own files.
 *
 * They are kept in a file of the reader's, with how far each file of the record has been counted.
 * The two change in one step, so an event counts once whichever reader is killed or runs beside it.
 */
#ifndef RW_CLI_WATCH_TOTALS_H
#define RW_CLI_WATCH_TOTALS_H

#include <jansson.h>

#include "cli/events/event.h"
#include "cli/watch/nics.h"

/* Separates the labels in a key of the latest faults. Printable text has none. */
#define RW_LABEL_BREAK "\t"

/*
 * state: {
 *   "files": { PATH: { "used": BYTES, "head": HASH } },
 *   "errors": SERIES,
 *   "ports": { PORT: {
 *     "local": { KIND: SERIES }, "unknown": { KIND: SERIES }, "outage": SERIES,
 *     "latest": { BLAME: { "HOST EVENT PEER_HOST PEER_PORT": TIME } } } } }
 * SERIES: { "total": NUMBER, "mark": TIME }. What is missing is 0.
 */
struct rw_totals {
	json_t *state;
	unsigned unread; /* files and folders of the record */
};

/*
 * Every port of nics gets an entry. After an error, which it has printed, the totals can be used.
 * That they cannot be kept, as in a read-only container, is printed and is no error.
 */
int rw_totals_update(struct rw_totals *totals, const struct rw_nics *nics);
void rw_totals_free(struct rw_totals *totals);

static inline double rw_series_total(const json_t *series)
{
	return json_number_value(json_object_get(series, "total"));
}

#endif
