#include "control/timer_heap.h"

/* Of two roots, the later becomes the first child of the other. A first child's prev is its parent.
 */
static struct rw_timer *meld(struct rw_timer *a, struct rw_timer *b)
{
	struct rw_timer *parent, *child;

	if (!a || !b)
		return a ? a : b;
	parent = b->when < a->when ? b : a;
	child = parent == a ? b : a;
	child->prev = parent;
	child->next = parent->child;
	if (parent->child)
		parent->child->prev = child;
	parent->child = child;
	return parent;
}

static struct rw_timer *pop_sibling(struct rw_timer **first)
{
	struct rw_timer *timer = *first;

	if (timer) {
		*first = timer->next;
		timer->next = timer->prev = NULL;
	}
	return timer;
}

static struct rw_timer *meld_siblings(struct rw_timer *first)
{
	struct rw_timer *pairs = NULL, *root = NULL;

	while (first) {
		struct rw_timer *left = pop_sibling(&first);
		struct rw_timer *pair = meld(left, pop_sibling(&first));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(pop_sibling(&pairs), root);
	return root;
}

void rw_timer_heap_insert(struct rw_timer **root, struct rw_timer *timer)
{
	timer->child = timer->next = timer->prev = NULL;
	*root = meld(*root, timer);
}

void rw_timer_heap_remove(struct rw_timer **root, struct rw_timer *timer)
{
	struct rw_timer *children = meld_siblings(timer->child);

	if (timer == *root) {
		*root = children;
		return;
	}
	if (timer->prev->child == timer)
		timer->prev->child = timer->next;
	else
		timer->prev->next = timer->next;
	if (timer->next)
		timer->next->prev = timer->prev;
	*root = meld(*root, children);
}
