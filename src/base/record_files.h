/*
 * The files of a host's record, in the caller's own folder (folder.h).
 *
 * Writers take no lock, which a stopped one would keep. Each appends whole lines in one write to
 * the file of its host with the highest number, and begins the next when that is full. No file is
 * renamed or rewritten, so none of them can lose another's line.
 *
 * Threading: any thread that may block for ever, and that blocks SIGXFSZ.
 * Errors:    as in folder.h, where `named` is explained too.
 */
#ifndef RW_BASE_RECORD_FILES_H
#define RW_BASE_RECORD_FILES_H

#include "base/folder.h"

#define RW_RECORD_FILE_BYTES (2 * RW_MIB)
#define RW_RECORD_FILES 8 /* of one host's name */

/* Of all names. A pod has a new one each time, and hosts may share a folder. */
#define RW_RECORD_FOLDER_BYTES (256 * RW_MIB)

int rw_record_append(const char *named, const char *host, const char *lines, size_t size,
		     struct rw_why *why);

#endif
