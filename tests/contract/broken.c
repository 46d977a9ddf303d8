/*
 * A transport that breaks the contract, to show that the suite notices. It wraps the plugin that
 * RW_BROKEN_PLUGIN names, and has the one defect that RW_BROKEN_DEFECT names. One thread only.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "nccl_net_abi.h"

RW_EXPORT struct nccl_net_v12 ncclNetPlugin_v12;

static struct nccl_net_v12 sound;

/* The first buffer of each open receive. */
static struct receive {
	void *request;
	char *data;
} receives[NCCL_MAX_REQUESTS];

static nccl_result_t irecv_and_remember(void *comm, int n, void **data, size_t *sizes, int *tags,
					void **mrs, void **phandles, void **request)
{
	nccl_result_t result = sound.irecv(comm, n, data, sizes, tags, mrs, phandles, request);

	for (size_t i = 0; i < RW_ARRAY_SIZE(receives); i++) {
		if (!receives[i].request) {
			receives[i] = (struct receive){ *request, data[0] };
			break;
		}
	}
	return result;
}

/* Tests soundly. Gives the buffer if that has finished a receive of at least one byte. */
static char *finish(void *request, int *done, int *sizes, nccl_result_t *result)
{
	*result = sound.test(request, done, sizes);
	for (size_t i = 0; *done && i < RW_ARRAY_SIZE(receives); i++) {
		if (receives[i].request == request) {
			receives[i].request = NULL;
			return sizes && sizes[0] ? receives[i].data : NULL;
		}
	}
	return NULL;
}

static nccl_result_t test_flips_a_bit(void *request, int *done, int *sizes)
{
	nccl_result_t result;
	char *data = finish(request, done, sizes, &result);

	if (data && sizes[0] > 100000)
		data[sizes[0] - 1] ^= 1;
	return result;
}

static nccl_result_t test_writes_past_the_message(void *request, int *done, int *sizes)
{
	nccl_result_t result;
	char *data = finish(request, done, sizes, &result);

	if (data && sizes[0] % 8)
		data[sizes[0]] = 0;
	return result;
}

static nccl_result_t test_writes_again_after_done(void *request, int *done, int *sizes)
{
	static char *last, byte;
	nccl_result_t result;
	char *data = finish(request, done, sizes, &result);

	if (last)
		*last = byte;
	last = data;
	if (data)
		byte = *data;
	return result;
}

static nccl_result_t test_rounds_the_size(void *request, int *done, int *sizes)
{
	nccl_result_t result;

	if (finish(request, done, sizes, &result))
		sizes[0] = RW_ROUND_UP(sizes[0], 4);
	return result;
}

static nccl_result_t test_is_done_at_once(void *request, int *done, int *sizes)
{
	nccl_result_t result = sound.test(request, done, sizes);

	*done = 1;
	return result;
}

static nccl_result_t irecv_uses_the_buffer_as_scratch(void *comm, int n, void **data, size_t *sizes,
						      int *tags, void **mrs, void **phandles,
						      void **request)
{
	memset(data[0], 0, 8);
	return sound.irecv(comm, n, data, sizes, tags, mrs, phandles, request);
}

static nccl_result_t irecv_ignores_tags(void *comm, int n, void **data, size_t *sizes, int *tags,
					void **mrs, void **phandles, void **request)
{
	return sound.irecv(comm, n, data, sizes, (int[8]){ 0 }, mrs, phandles, request);
}

static nccl_result_t isend_ignores_tags(void *comm, void *data, size_t size, int tag, void *mr,
					void *phandle, void **request)
{
	return sound.isend(comm, data, size, 0, mr, phandle, request);
}

static nccl_result_t isend_leaves_the_request_stale(void *comm, void *data, size_t size, int tag,
						    void *mr, void *phandle, void **request)
{
	void *made = NULL;
	nccl_result_t result = sound.isend(comm, data, size, tag, mr, phandle, &made);

	if (made)
		*request = made;
	return result;
}

static nccl_result_t iflush_does_nothing(void *comm, int n, void **data, int *sizes, void **mrs,
					 void **request)
{
	*request = NULL;
	return NCCL_SUCCESS;
}

static nccl_result_t accept_blocks(void *listener, void **comm, struct nccl_device_handle **device)
{
	nccl_result_t result;

	while (!(result = sound.accept(listener, comm, device)) && !*comm)
		sched_yield();
	return result;
}

static nccl_result_t listen_overruns_the_handle(void *context, int dev, void *handle,
						void **listener)
{
	((char *)handle)[NCCL_HANDLE_BYTES] = 0;
	return sound.listen(context, dev, handle, listener);
}

static nccl_result_t dereg_keeps_the_memory(void *comm, void *mr)
{
	return NCCL_SUCCESS;
}

static nccl_result_t finalize_keeps_everything(void *context)
{
	return NCCL_SUCCESS;
}

static nccl_result_t properties_lack_a_field(int dev, struct nccl_props_v12 *props)
{
	const int junk = props->force_flush;
	nccl_result_t result = sound.get_properties(dev, props);

	props->force_flush = junk;
	return result;
}

#define SLOT(field, function) offsetof(struct nccl_net_v12, field), function

/* A defect may take several rows. */
static const struct {
	const char *defect;
	size_t slot;
	void *function;
} replacements[] = {
	{ "flipped-bit", SLOT(test, test_flips_a_bit) },
	{ "overrun", SLOT(test, test_writes_past_the_message) },
	{ "late-write", SLOT(test, test_writes_again_after_done) },
	{ "wrong-size", SLOT(test, test_rounds_the_size) },
	{ "early-done", SLOT(test, test_is_done_at_once) },
	{ "scratch", SLOT(irecv, irecv_uses_the_buffer_as_scratch) },
	{ "no-tags", SLOT(irecv, irecv_ignores_tags) },
	{ "no-tags", SLOT(isend, isend_ignores_tags) },
	{ "stale-request", SLOT(isend, isend_leaves_the_request_stale) },
	{ "no-flush", SLOT(iflush, iflush_does_nothing) },
	{ "blocking-accept", SLOT(accept, accept_blocks) },
	{ "long-handle", SLOT(listen, listen_overruns_the_handle) },
	{ "no-deregistration", SLOT(dereg_mr, dereg_keeps_the_memory) },
	{ "no-finalize", SLOT(finalize, finalize_keeps_everything) },
	{ "unset-property", SLOT(get_properties, properties_lack_a_field) },
};

__attribute__((constructor)) static void wrap(void)
{
	const char *defect = getenv("RW_BROKEN_DEFECT");
	void *library = dlopen(getenv("RW_BROKEN_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
	const struct nccl_net_v12 *table = library ? dlsym(library, "ncclNetPlugin_v12") : NULL;

	if (!table || !defect) {
		fputs("set RW_BROKEN_PLUGIN to a plugin's path, and RW_BROKEN_DEFECT\n", stderr);
		abort();
	}
	ncclNetPlugin_v12 = sound = *table;
	ncclNetPlugin_v12.irecv = irecv_and_remember;
	for (size_t i = 0; i < RW_ARRAY_SIZE(replacements); i++) {
		if (!strcmp(defect, replacements[i].defect))
			memcpy((char *)&ncclNetPlugin_v12 + replacements[i].slot,
			       &replacements[i].function, sizeof(void *));
	}
}
