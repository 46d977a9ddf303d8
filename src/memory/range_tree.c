#include "memory/range_tree.h"

#include <stdbool.h>

#include "base/compiler.h"

enum {
	LEFT,
	RIGHT
};

static int height(const struct rw_range *node)
{
	return node ? node->height : 0;
}

static uintptr_t highest_end(const struct rw_range *node)
{
	return node ? node->highest_end : 0;
}

static void refresh(struct rw_range *node)
{
	uintptr_t below = RW_MAX(highest_end(node->child[LEFT]), highest_end(node->child[RIGHT]));

	node->highest_end = RW_MAX(node->end, below);
	node->height = 1 + RW_MAX(height(node->child[LEFT]), height(node->child[RIGHT]));
}

/* Lifts the child on this side into the node's place. */
static struct rw_range *lift(struct rw_range *node, int side)
{
	struct rw_range *child = node->child[side];

	node->child[side] = child->child[!side];
	child->child[!side] = node;
	refresh(node);
	refresh(child);
	return child;
}

static struct rw_range *rebalance(struct rw_range *node)
{
	int tall = height(node->child[RIGHT]) > height(node->child[LEFT]);
	struct rw_range *child = node->child[tall];

	refresh(node);
	if (!child || child->height - height(node->child[!tall]) < 2)
		return node;
	if (child->child[!tall] && child->child[!tall]->height > height(child->child[tall]))
		node->child[tall] = lift(child, !tall);
	return lift(node, tall);
}

/* Ranges with one start are ordered by their own addresses, so that each can be found again. */
static int side_of(const struct rw_range *range, const struct rw_range *node)
{
	if (range->start != node->start)
		return range->start > node->start;
	return (uintptr_t)range > (uintptr_t)node;
}

void rw_range_insert(struct rw_range **root, struct rw_range *range)
{
	if (*root) {
		rw_range_insert(&(*root)->child[side_of(range, *root)], range);
	} else {
		range->child[LEFT] = NULL;
		range->child[RIGHT] = NULL;
		*root = range;
	}
	*root = rebalance(*root);
}

static struct rw_range *take_first(struct rw_range **root)
{
	struct rw_range *first = *root;

	if (!first->child[LEFT]) {
		*root = first->child[RIGHT];
		return first;
	}
	first = take_first(&first->child[LEFT]);
	*root = rebalance(*root);
	return first;
}

void rw_range_remove(struct rw_range **root, struct rw_range *range)
{
	if (*root != range) {
		rw_range_remove(&(*root)->child[side_of(range, *root)], range);
	} else if (range->child[RIGHT]) {
		*root = take_first(&range->child[RIGHT]);
		(*root)->child[LEFT] = range->child[LEFT];
		(*root)->child[RIGHT] = range->child[RIGHT];
	} else {
		*root = range->child[LEFT];
		return;
	}
	*root = rebalance(*root);
}

struct rw_range *rw_range_find_cover(struct rw_range *root, uintptr_t start, uintptr_t end,
				     uint64_t *steps)
{
	while (root) {
		bool starts_in_time = root->start <= start;

		++*steps;
		if (starts_in_time && root->end >= end)
			return root;
		/* If this one starts in time, so does everything to its left. */
		root = root->child[starts_in_time && highest_end(root->child[LEFT]) < end];
	}
	return NULL;
}
