/*
 * Fills a table of function pointers from a shared library.
 *
 * Ownership: a library that was opened is never closed, as its threads and handlers may live on.
 * Threading: any thread may load, and may read the table once its own load has succeeded. Forget
 *            and replace run while nobody uses the table.
 */
#ifndef RW_DL_LOADER_H
#define RW_DL_LOADER_H

#include <pthread.h>
#include <stdbool.h>

#include "base/log.h"

struct rw_symbol {
	const char *name;
	size_t offset;       /* in the table */
	const char *version; /* NULL: the default one */
	bool optional;       /* its entry is NULL if the library lacks it */
};

struct rw_library {
	const char *const *files; /* in order of preference; ends with NULL */
	const char *remedy;       /* a sentence: how to get it */
	const struct rw_symbol *symbols;
	size_t symbol_count;
	void *table;
	size_t table_size;

	pthread_mutex_t lock;
	bool bound;
	bool replaced;
	bool withheld;
};

#define RW_LIBRARY(file_list, symbol_array, function_table, how_to_get)                  \
	{                                                                                \
		.files = (file_list), .remedy = (how_to_get), .symbols = (symbol_array), \
		.symbol_count = RW_ARRAY_SIZE(symbol_array), .table = &(function_table), \
		.table_size = sizeof(function_table), .lock = PTHREAD_MUTEX_INITIALIZER, \
	}

/*
 * Opens path, or if that is NULL one of the library's files, preferring a copy that the process
 * already has. Does nothing once it has succeeded.
 * -ENOENT: it cannot be opened. -ENOSYS: it lacks a required symbol.
 */
int rw_library_load(struct rw_library *library, const char *path, struct rw_why *why);

/* The same, but only a copy that the process already has will do. */
int rw_library_attach(struct rw_library *library, struct rw_why *why);

bool rw_library_bound(struct rw_library *library);

/* The next load starts afresh. A replaced table stays. */
void rw_library_forget(struct rw_library *library);

/* For tests: loads give a copy of this table, or -ENOENT if it is NULL, until it is restored. */
void rw_library_replace(struct rw_library *library, const void *table);
void rw_library_restore(struct rw_library *library);

#endif
