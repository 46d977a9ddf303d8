#include "base/table.h"

#include <errno.h>
#include <stdlib.h>

#include "base/assert.h"

#define FIRST_SIZE 64

static int grow(struct rw_table *table)
{
	uint32_t size = table->size ? 2 * table->size : FIRST_SIZE;
	struct rw_table_entry *entries = realloc(table->entries, size * sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	for (uint32_t i = table->size; i < size; i++)
		entries[i] = (struct rw_table_entry){ .next_free = i + 1 };
	table->entries = entries;
	table->size = size;
	return 0;
}

int rw_table_add(struct rw_table *table, void *object, uint64_t *id)
{
	uint32_t index = table->first_free;

	if (index == table->size && grow(table))
		return -ENOMEM;
	table->serial = table->serial % UINT32_MAX + 1;
	table->first_free = table->entries[index].next_free;
	table->entries[index] = (struct rw_table_entry){ object, table->serial, 0 };
	table->count++;
	*id = (uint64_t)table->serial << 32 | index;
	return 0;
}

void rw_table_remove(struct rw_table *table, uint64_t id)
{
	rw_assert(rw_table_find(table, id));
	table->entries[(uint32_t)id] = (struct rw_table_entry){ .next_free = table->first_free };
	table->first_free = (uint32_t)id;
	table->count--;
}

void *rw_table_find(const struct rw_table *table, uint64_t id)
{
	uint32_t index = (uint32_t)id;

	if (index >= table->size || table->entries[index].serial != id >> 32)
		return NULL;
	return table->entries[index].object;
}

void *rw_table_next(const struct rw_table *table, unsigned *cursor)
{
	void *object = NULL;

	while (!object && *cursor < table->size)
		object = table->entries[(*cursor)++].object;
	return object;
}

void rw_table_clear(struct rw_table *table)
{
	free(table->entries);
	*table = (struct rw_table){ 0 };
}
