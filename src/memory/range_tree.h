/*
 * An intrusive AVL tree of address ranges, which may overlap or be equal. It finds one that covers
 * a given range in a single descent.
 *
 * Threading: the caller locks.
 */
#ifndef RW_MEMORY_RANGE_TREE_H
#define RW_MEMORY_RANGE_TREE_H

#include <stdint.h>

struct rw_range {
	uintptr_t start;
	uintptr_t end;

	struct rw_range *child[2];
	uintptr_t highest_end; /* in its subtree */
	int height;
};

/* An empty tree is a NULL root. */
void rw_range_insert(struct rw_range **root, struct rw_range *range);
void rw_range_remove(struct rw_range **root, struct rw_range *range);

/* NULL if none covers it. Adds the number of nodes visited to steps. */
struct rw_range *rw_range_find_cover(struct rw_range *root, uintptr_t start, uintptr_t end,
				     uint64_t *steps);

#endif
