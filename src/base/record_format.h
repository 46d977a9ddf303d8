/* What the writers and readers of a host's record agree on. docs/record.md has the fields. */
#ifndef RW_BASE_RECORD_FORMAT_H
#define RW_BASE_RECORD_FORMAT_H

#define RW_RECORD_VERSION 1
#define RW_RECORD_LINE_BYTES 4096 /* with its newline */

/* A file is events.HOST.N.jsonl. */
#define RW_RECORD_PREFIX "events."
#define RW_RECORD_SUFFIX ".jsonl"

#endif
