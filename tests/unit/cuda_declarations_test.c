/* Holds our declarations of CUDA against the toolkit's headers, where those are installed. */
#include "dl/cuda.h"
#include "unit/unit.h"

#if __has_include(<cuda_runtime_api.h>) && __has_include(<cuda.h>)
#include <cuda.h>
#include <cuda_runtime_api.h>

#ifndef CUDART_PATH
#define CUDART_PATH "libcudart.so"
#endif

#define assert_same_field(ours, theirs)                                                 \
	do {                                                                            \
		assert_int_equal(offsetof(struct rw_cuda_pointer_attributes, ours),     \
				 offsetof(struct cudaPointerAttributes, theirs));       \
		assert_int_equal(sizeof((struct rw_cuda_pointer_attributes){ 0 }.ours), \
				 sizeof((struct cudaPointerAttributes){ 0 }.theirs));   \
	} while (0)

/* The toolkit's type for a function, written as we read it: its enums are our ints. */
#define assert_type(function, ...) \
	assert_true(__builtin_types_compatible_p(__typeof__(function), __VA_ARGS__))

static void pointer_attributes_have_the_toolkits_layout(void **state)
{
	assert_true(sizeof(struct rw_cuda_pointer_attributes) >=
		    sizeof(struct cudaPointerAttributes));
	assert_same_field(type, type);
	assert_same_field(device, device);
	assert_same_field(device_pointer, devicePointer);
	assert_same_field(host_pointer, hostPointer);
}

static void constants_have_the_toolkits_values(void **state)
{
	assert_int_equal(RW_CUDA_UNREGISTERED, cudaMemoryTypeUnregistered);
	assert_int_equal(RW_CUDA_HOST, cudaMemoryTypeHost);
	assert_int_equal(RW_CUDA_DEVICE, cudaMemoryTypeDevice);
	assert_int_equal(RW_CUDA_MANAGED, cudaMemoryTypeManaged);
	assert_int_equal(RW_CUDA_HOST, CU_MEMORYTYPE_HOST);
	assert_int_equal(RW_CUDA_DEVICE, CU_MEMORYTYPE_DEVICE);
	assert_int_equal(RW_CUDA_CAPABILITY_MAJOR, cudaDevAttrComputeCapabilityMajor);
	assert_int_equal(RW_CUDA_USES_HOST_PAGE_TABLES,
			 cudaDevAttrPageableMemoryAccessUsesHostPageTables);
	assert_int_equal(RW_CUDA_DEVICE_UNAVAILABLE, cudaErrorDevicesUnavailable);
	assert_int_equal(RW_CUDA_NOT_READY, cudaErrorNotReady);
	assert_int_equal(RW_CUDA_COPY_TO_DEVICE, cudaMemcpyHostToDevice);
	assert_int_equal(RW_CUDA_COPY_TO_HOST, cudaMemcpyDeviceToHost);
	assert_int_equal(RW_CUDA_STREAM_NON_BLOCKING, cudaStreamNonBlocking);
	assert_int_equal(RW_CUDA_FLUSH_CURRENT_DEVICE,
			 cudaFlushGPUDirectRDMAWritesTargetCurrentDevice);
	assert_int_equal(RW_CUDA_FLUSH_TO_OWNER, cudaFlushGPUDirectRDMAWritesToOwner);
	assert_int_equal(RW_CU_POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
	assert_int_equal(RW_CU_POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED);
	assert_int_equal(RW_CU_POINTER_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
	assert_int_equal(RW_CU_DEVICE_USES_HOST_PAGE_TABLES,
			 CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
	assert_int_equal(RW_CU_HANDLE_DMABUF, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
#if CUDA_VERSION >= 12080
	assert_int_equal(RW_CU_DMABUF_OVER_PCIE, CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE);
#endif
}

static void functions_take_the_arguments_that_we_pass(void **state)
{
	assert_int_equal(sizeof(cudaError_t), sizeof(int));
	assert_int_equal(sizeof(CUresult), sizeof(int));
	assert_int_equal(sizeof(CUpointer_attribute), sizeof(int));
	assert_type(cudaPointerGetAttributes,
		    cudaError_t(struct cudaPointerAttributes *, const void *));
	assert_type(cudaDeviceGetPCIBusId, cudaError_t(char *, int, int));
	assert_type(cudaDeviceGetAttribute, cudaError_t(int *, unsigned, int));
	assert_type(cudaGetLastError, cudaError_t(void));
	assert_type(cudaDeviceFlushGPUDirectRDMAWrites, cudaError_t(unsigned, unsigned));
	assert_type(cudaMalloc, cudaError_t(void **, size_t));
	assert_type(cudaMemcpy, cudaError_t(void *, const void *, size_t, unsigned));
	assert_type(cudaStreamCreateWithFlags, cudaError_t(cudaStream_t *, unsigned));
	assert_type(cuCtxGetCurrent, CUresult(CUcontext *));
	assert_type(cuPointerGetAttributes,
		    CUresult(unsigned, CUpointer_attribute *, void **, unsigned long long));
	assert_type(cuDeviceGet, CUresult(int *, int));
	assert_type(cuDeviceGetPCIBusId, CUresult(char *, int, int));
	assert_type(cuDeviceGetAttribute, CUresult(int *, unsigned, int));
	assert_type(cuCtxPushCurrent_v2, CUresult(CUcontext));
	assert_type(cuCtxPopCurrent_v2, CUresult(CUcontext *));
	assert_type(cuMemGetHandleForAddressRange,
		    CUresult(void *, unsigned long long, size_t, unsigned, unsigned long long));
}

static void the_real_runtime_has_every_symbol(void **state)
{
	struct rw_why why;

	if (rw_library_load(&rw_cudart_library, CUDART_PATH, &why))
		fail_msg("%s", why.text);
	for (size_t i = 0; i < rw_cudart_library.symbol_count; i++) {
		const struct rw_symbol *symbol = &rw_cudart_library.symbols[i];

		if (!*(void **)((char *)&rw_cudart + symbol->offset))
			fail_msg("libcudart lacks %s", symbol->name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pointer_attributes_have_the_toolkits_layout),
		cmocka_unit_test(constants_have_the_toolkits_values),
		cmocka_unit_test(functions_take_the_arguments_that_we_pass),
		cmocka_unit_test(the_real_runtime_has_every_symbol),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
	print_message("The CUDA toolkit's headers are not installed.\n");
	return 77;
}

#endif
