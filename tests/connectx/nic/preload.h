/* For the functions that take the place of libc's. */
#ifndef CONNECTX_PRELOAD_H
#define CONNECTX_PRELOAD_H

#include <dlfcn.h>

#define EXPORT __attribute__((visibility("default")))

#define NEXT(name)                                      \
	({                                              \
		static void *_Atomic next;              \
		if (!next)                              \
			next = dlsym(RTLD_NEXT, #name); \
		(__typeof__(&(name)))next;              \
	})

#endif
