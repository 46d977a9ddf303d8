/* The driver's stream memory operations. Between hosts, a put or a wait for a signal is only these.
 */
#include "kernel.h"

#include <cuda.h>
#include <string.h>
#include <unistd.h>

#define LOOK_EVERY_US 100

struct batch {
	struct launch launch;
	unsigned count;
	CUstreamBatchMemOpParams operations[];
};

static bool is_reached(uint64_t value, const struct CUstreamMemOpWaitValueParams_st *wait)
{
	switch (wait->flags & ~(unsigned)CU_STREAM_WAIT_VALUE_FLUSH) {
	case CU_STREAM_WAIT_VALUE_GEQ:
		return (int64_t)(value - wait->value64) >= 0;
	case CU_STREAM_WAIT_VALUE_EQ:
		return value == wait->value64;
	default:
		standin_die("a stream waits with flags %#x, which have no stand-in", wait->flags);
	}
}

/* As on a GPU, nothing but the value ends a wait: not even ncclCommAbort. */
static void run_operation(const CUstreamBatchMemOpParams *operation)
{
	switch (operation->operation) {
	case CU_STREAM_MEM_OP_WRITE_VALUE_64:
		*(_Atomic uint64_t *)operation->writeValue.address = operation->writeValue.value64;
		break;
	case CU_STREAM_MEM_OP_WAIT_VALUE_64:
		while (!is_reached(*(_Atomic uint64_t *)operation->waitValue.address,
				   &operation->waitValue))
			usleep(LOOK_EVERY_US);
		break;
	default:
		standin_die("stream memory operation %d has no stand-in", operation->operation);
	}
}

static void run_batch(const struct launch *launch)
{
	const struct batch *batch = (const struct batch *)launch;

	for (unsigned i = 0; i < batch->count; i++)
		run_operation(&batch->operations[i]);
}

struct launch *launch_of_memory_operations(const void *operations, unsigned count)
{
	size_t bytes = count * sizeof(CUstreamBatchMemOpParams);
	struct batch *batch = standin_alloc(sizeof(*batch) + bytes);

	batch->launch.run_whole = run_batch;
	batch->count = count;
	memcpy(batch->operations, operations, bytes);
	return &batch->launch;
}
