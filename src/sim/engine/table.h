/* Numbers for objects, with constant-time look-up. A freed slot is the next one taken. */
#ifndef SIM_TABLE_H
#define SIM_TABLE_H

#include "sim/common.h"

/* Zero is an empty table. */
struct sim_table {
	struct sim_slot {
		void *item;
		uint32_t next_free; /* plus one */
		uint32_t uses;
	} * slots;
	uint32_t size, capacity, first_free, live;
};

static inline uint32_t sim_table_add(struct sim_table *table, void *item)
{
	uint32_t index;

	if (table->first_free) {
		index = table->first_free - 1;
		table->first_free = table->slots[index].next_free;
	} else {
		if (table->size == table->capacity) {
			table->capacity = 2 * table->capacity + 16;
			table->slots = sim_must(
				reallocarray(table->slots, table->capacity, sizeof(*table->slots)));
		}
		index = table->size++;
		table->slots[index].uses = 0;
	}
	table->slots[index].item = item;
	table->slots[index].uses++;
	table->live++;
	return index;
}

static inline void sim_table_remove(struct sim_table *table, uint32_t index)
{
	table->slots[index].item = NULL;
	table->slots[index].next_free = table->first_free;
	table->first_free = index + 1;
	table->live--;
}

static inline void *sim_table_get(const struct sim_table *table, uint32_t index)
{
	return index < table->size ? table->slots[index].item : NULL;
}

#endif
