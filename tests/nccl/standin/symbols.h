/* The symbol table of the libnccl in this process, hidden symbols included. Read-only once open. */
#ifndef STANDIN_SYMBOLS_H
#define STANDIN_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>

struct symbol {
	const char *name; /* lasts as long as the process */
	char *address;    /* NULL if the library does not define it */
	size_t size;
	bool is_function;
};

void symbols_open(void *nccl);

/* False past the last one. */
bool symbol_at(int index, struct symbol *symbol);

/* Its address is NULL if there is none. */
struct symbol symbol_named(const char *name);

#endif
