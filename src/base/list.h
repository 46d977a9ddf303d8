/*
 * An intrusive, circular, doubly linked list. A node that is on no list points at itself.
 *
 * Threading: the caller locks.
 */
#ifndef RW_BASE_LIST_H
#define RW_BASE_LIST_H

#include <stdbool.h>

#include "base/compiler.h"

struct rw_list {
	struct rw_list *next;
	struct rw_list *prev;
};

#define RW_LIST_INIT(list)       \
	{                        \
		&(list), &(list) \
	}

static inline void rw_list_init(struct rw_list *list)
{
	list->next = list;
	list->prev = list;
}

/* Of a node: that it is on no list. */
static inline bool rw_list_empty(const struct rw_list *list)
{
	return list->next == list;
}

static inline void rw_list_append(struct rw_list *list, struct rw_list *node)
{
	node->next = list;
	node->prev = list->prev;
	list->prev->next = node;
	list->prev = node;
}

/* Does nothing to a node that is on no list. */
static inline void rw_list_remove(struct rw_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	rw_list_init(node);
}

/* Takes off and returns the first node; NULL if there is none. */
static inline struct rw_list *rw_list_pop(struct rw_list *list)
{
	struct rw_list *node = list->next;

	if (node == list)
		return NULL;
	list->next = node->next;
	node->next->prev = list;
	rw_list_init(node);
	return node;
}

#define rw_list_for_each(node, list) \
	for (struct rw_list * (node) = (list)->next; (node) != (list); (node) = (node)->next)

/* The body may remove the current node, and no other. */
#define rw_list_for_each_safe(node, list)                                         \
	for (struct rw_list * (node) = (list)->next, *node##_next = (node)->next; \
	     (node) != (list); (node) = node##_next, node##_next = (node)->next)

#endif
