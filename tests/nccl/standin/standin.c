#include "standin.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void standin_die(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "CUDA stand-in: %s\n", text);
	abort();
}

void *standin_alloc(size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (!memory)
		standin_die("out of memory");
	return memory;
}

void standin_note(atomic_bool *noted, const char *what)
{
	if (!atomic_exchange(noted, true))
		fprintf(stderr, "CUDA stand-in: %s\n", what);
}
