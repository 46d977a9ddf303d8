/* Pointer classification against the real CUDA runtime and driver. Exits 77 without a GPU. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "dl/cuda.h"
#include "memory/pointer.h"

#define BYTES (1 << 20)
#define SKIPPED 77

static rw_pci_id pci_of(int device)
{
	char text[32];

	assert_int_equal(cudaDeviceGetPCIBusId(text, sizeof(text), device), cudaSuccess);
	assert_int_not_equal(rw_pci_parse(text), RW_PCI_UNKNOWN);
	return rw_pci_parse(text);
}

/* Whatever NCCL says about the memory, and anywhere inside it. */
static void expect_kind(const char *memory, enum rw_memory_kind kind, rw_pci_id gpu)
{
	for (int said_to_be_gpu = 0; said_to_be_gpu < 2; said_to_be_gpu++) {
		struct rw_pointer pointer =
			rw_pointer_classify(memory + BYTES / 2 + 1, said_to_be_gpu);

		assert_int_equal(pointer.kind, kind);
		assert_int_equal(pointer.gpu, gpu);
	}
	assert_int_equal(cudaGetLastError(), cudaSuccess);
}

static void device_memory_names_its_gpu(void **state)
{
	int count;

	assert_int_equal(cudaGetDeviceCount(&count), cudaSuccess);
	for (int device = 0; device < count; device++) {
		void *memory;

		assert_int_equal(cudaSetDevice(device), cudaSuccess);
		assert_int_equal(cudaMalloc(&memory, BYTES), cudaSuccess);
		assert_int_equal(cudaSetDevice(0), cudaSuccess);
		expect_kind(memory, RW_MEMORY_DEVICE, pci_of(device));
		assert_int_equal(cudaFree(memory), cudaSuccess);
	}
}

static void plain_memory_is_host(void **state)
{
	static char memory[BYTES];

	expect_kind(memory, RW_MEMORY_HOST, RW_PCI_UNKNOWN);
}

static void page_locked_memory_is_pinned(void **state)
{
	void *memory;

	assert_int_equal(cudaHostAlloc(&memory, BYTES, cudaHostAllocMapped), cudaSuccess);
	expect_kind(memory, RW_MEMORY_PINNED, RW_PCI_UNKNOWN);
	assert_int_equal(cudaFreeHost(memory), cudaSuccess);
}

static void managed_memory_is_managed(void **state)
{
	void *memory;

	assert_int_equal(cudaMallocManaged(&memory, BYTES, cudaMemAttachGlobal), cudaSuccess);
	expect_kind(memory, RW_MEMORY_MANAGED, RW_PCI_UNKNOWN);
	assert_int_equal(cudaFree(memory), cudaSuccess);
}

struct bare_thread {
	void *memory;
	struct rw_pointer pointer;
	void *context_afterwards;
};

static void *classify_without_a_context(void *argument)
{
	struct bare_thread *bare = argument;

	bare->pointer = rw_pointer_classify(bare->memory, true);
	if (rw_library_bound(&rw_cuda_driver_library))
		rw_cuda_driver.ctx_get_current(&bare->context_afterwards);
	return NULL;
}

static void thread_without_a_context_gets_none(void **state)
{
	struct bare_thread bare = { .context_afterwards = &bare };
	pthread_t thread;

	assert_int_equal(cudaMalloc(&bare.memory, BYTES), cudaSuccess);
	assert_int_equal(pthread_create(&thread, NULL, classify_without_a_context, &bare), 0);
	pthread_join(thread, NULL);
	assert_int_equal(bare.pointer.kind, RW_MEMORY_DEVICE);
	assert_int_equal(bare.pointer.gpu, pci_of(0));
	assert_null(bare.context_afterwards);
	assert_int_equal(cudaFree(bare.memory), cudaSuccess);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(device_memory_names_its_gpu),
		cmocka_unit_test(plain_memory_is_host),
		cmocka_unit_test(page_locked_memory_is_pinned),
		cmocka_unit_test(managed_memory_is_managed),
		cmocka_unit_test(thread_without_a_context_gets_none),
	};
	cudaError_t error = cudaFree(NULL); /* makes this thread's context */

	if (error) {
		printf("no usable GPU (%s)\n", cudaGetErrorString(error));
		return SKIPPED;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
