/*
 * A plugin that passes everything on to the one at the path in SPOILER_PLUGIN, and changes the last
 * byte of each host message of at least SPOILER_FROM bytes before it is sent. It prints the
 * variable that SPOILER_SHOWS names, as a plugin sees it. With SPOILER_DAWDLES, each send takes 2
 * ms to post.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nccl_net_abi.h"

struct nccl_net_v11 ncclNetPlugin_v11;

static nccl_isend_v10_t real_isend;
static size_t smallest;
static useconds_t delay;

static nccl_result_t isend(void *comm, void *data, size_t size, int tag, void *mr, void *phandle,
			   void **request)
{
	const bool spoils = size >= smallest;
	nccl_result_t result;

	if (spoils)
		((char *)data)[size - 1]++;
	result = real_isend(comm, data, size, tag, mr, phandle, request);
	if (spoils && !*request)
		((char *)data)[size - 1]--;
	if (delay && *request)
		usleep(delay);
	return result;
}

static __attribute__((constructor)) void wrap(void)
{
	const char *path = getenv("SPOILER_PLUGIN"), *from = getenv("SPOILER_FROM");
	const char *shown = getenv("SPOILER_SHOWS");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	const struct nccl_net_v11 *real = library ? dlsym(library, "ncclNetPlugin_v11") : NULL;

	if (!real || !from)
		abort();
	if (shown)
		fprintf(stderr, "%s=%s\n", shown, getenv(shown) ?: "");
	smallest = strtoul(from, NULL, 10);
	delay = getenv("SPOILER_DAWDLES") ? 2000 : 0;
	real_isend = real->isend;
	ncclNetPlugin_v11 = *real;
	ncclNetPlugin_v11.name = "Spoiler \xff\033[2J";
	ncclNetPlugin_v11.isend = isend;
}
