/* A moment in the past, as people type it. */
#ifndef RW_CLI_EVENTS_SINCE_H
#define RW_CLI_EVENTS_SINCE_H

#include <time.h>

/*
 * A span before now, such as "12h" or "2 days ago"; a date, a time of day or both, in local time
 * unless a zone follows; or "@" and Unix time. Without its date or year it is the latest such.
 *
 * -EINVAL: none of those. -ERANGE: it lies after now.
 */
int rw_parse_since(const char *text, time_t now, double *since);

#endif
