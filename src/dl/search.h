/*
 * Every file of one name where the dynamic loader looks. dlopen() gives only the first.
 *
 * Threading: any thread.
 */
#ifndef RW_DL_SEARCH_H
#define RW_DL_SEARCH_H

#include <stdbool.h>

/* True ends the search, which then returns true. A file may come more than once. */
typedef bool (*rw_search_visit)(const char *path, void *argument);

/* The folders that NCCL's own dlopen() would try, then the loader's cache. It opens no library. */
bool rw_search_libraries(const char *file, rw_search_visit visit, void *argument);

/* One file that ldconfig wrote. */
bool rw_search_cache(const char *cache, const char *file, rw_search_visit visit, void *argument);

#endif
