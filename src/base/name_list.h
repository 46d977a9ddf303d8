/*
 * NCCL's list syntax, as in NCCL_IB_HCA and NCCL_SOCKET_IFNAME:
 *
 *     [^][=]name[:port[:rail[:plane]]],...
 *
 * "^" inverts the whole list. Names are prefixes unless "=" is given. An empty list matches
 * everything. Unlike NCCL, blanks round an entry are dropped.
 *
 * Threading: no shared state.
 */
#ifndef RW_BASE_NAME_LIST_H
#define RW_BASE_NAME_LIST_H

#include <stdbool.h>

#define RW_NAME_LIST_ENTRIES 64
#define RW_ANY_PORT (-1)

struct rw_name_entry {
	char name[64];
	int port; /* each of these is -1 if not given */
	int rail;
	int plane;
};

struct rw_name_list {
	bool inverted;
	bool exact;
	unsigned count;
	const char *flaw; /* NULL, or the first thing that was wrong with the text; static */
	struct rw_name_entry entries[RW_NAME_LIST_ENTRIES];
};

/* text may be NULL. Whatever can be understood is kept. */
void rw_name_list_parse(const char *text, struct rw_name_list *list);

/* The first entry that names this, whether or not the list is inverted; NULL if none does. */
const struct rw_name_entry *rw_name_list_find(const struct rw_name_list *list, const char *name,
					      int port);

bool rw_name_list_allows(const struct rw_name_list *list, const char *name, int port);

#endif
