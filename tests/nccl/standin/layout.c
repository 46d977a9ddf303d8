#include "layout.h"

#include "standin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FIELDS 1024

struct field {
	char name[96]; /* first, so that a field compares as its name */
	size_t bit;
	size_t bits;
};

static struct field fields[MAX_FIELDS];
static size_t field_count;

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void load(void)
{
	const char *path = getenv("RW_STANDIN_LAYOUT");
	FILE *file = path ? fopen(path, "re") : NULL;
	struct field field;
	char line[256];

	if (!file)
		standin_die(
			"cannot read RW_STANDIN_LAYOUT; start the program through with-standin");
	while (fgets(line, sizeof(line), file)) {
		if (*line == '#' ||
		    sscanf(line, "%95s %zu %zu", field.name, &field.bit, &field.bits) != 3)
			continue;
		if (field_count == MAX_FIELDS)
			standin_die("%s has more than %d fields", path, MAX_FIELDS);
		fields[field_count++] = field;
	}
	fclose(file);
	qsort(fields, field_count, sizeof(fields[0]), compare_names);
}

static const struct field *find(const char *name)
{
	static pthread_once_t loaded = PTHREAD_ONCE_INIT;

	pthread_once(&loaded, load);
	return bsearch(name, fields, field_count, sizeof(fields[0]), compare_names);
}

static const struct field *need(const char *name)
{
	const struct field *field = find(name);

	if (!field)
		standin_die("the layout of this NCCL has no %s", name);
	return field;
}

bool layout_has(const char *name)
{
	return find(name);
}

size_t layout_size(const char *name)
{
	return need(name)->bits / 8;
}

uint64_t layout_get(const void *object, const char *name)
{
	const struct field *field = need(name);
	size_t shift = field->bit % 8;
	uint64_t value = 0;

	if (shift + field->bits > 64)
		standin_die("%s is not a number", name);
	memcpy(&value, (const char *)object + field->bit / 8, div_up(shift + field->bits, 8));
	return value >> shift & UINT64_MAX >> (64 - field->bits);
}

void *layout_address(const void *object, const char *name)
{
	return (char *)object + need(name)->bit / 8;
}
