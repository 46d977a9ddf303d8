/*
 * Objects by id, in constant time. An id is never 0, and is not given out again for 2^32 entries,
 * so a stale one finds nothing. A zeroed table is empty.
 *
 * Threading: the caller locks.
 */
#ifndef RW_BASE_TABLE_H
#define RW_BASE_TABLE_H

#include <stdint.h>

struct rw_table_entry {
	void *object;
	uint32_t serial;
	uint32_t next_free;
};

struct rw_table {
	struct rw_table_entry *entries;
	uint32_t size;
	uint32_t count;
	uint32_t first_free;
	uint32_t serial;
};

int rw_table_add(struct rw_table *table, void *object, uint64_t *id);
void rw_table_remove(struct rw_table *table, uint64_t id);
void *rw_table_find(const struct rw_table *table, uint64_t id);

/* Walks the objects, which may be removed meanwhile. *cursor starts at 0. */
void *rw_table_next(const struct rw_table *table, unsigned *cursor);

void rw_table_clear(struct rw_table *table);

#endif
