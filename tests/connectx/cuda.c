/* As much of libcuda.so.1 as tells the emulator's GPU memory from the host's. */
#include "connectx/connectx.h"
#include "connectx/nic/preload.h"

#define ATTRIBUTE_MEMORY_TYPE 2
#define MEMORY_TYPE_DEVICE 2

EXPORT int cuCtxGetCurrent(void **context);
EXPORT int cuPointerGetAttributes(unsigned count, const int *wanted, void **values,
				  uintptr_t address);

int cuCtxGetCurrent(void **context)
{
	*context = NULL;
	return 0;
}

/* The others are left as they are. */
int cuPointerGetAttributes(unsigned count, const int *wanted, void **values, uintptr_t address)
{
	const bool on_gpu = connectx_find()->gpu_view((const void *)address);

	for (unsigned i = 0; i < count; i++) {
		if (wanted[i] == ATTRIBUTE_MEMORY_TYPE)
			*(int *)values[i] = on_gpu ? MEMORY_TYPE_DEVICE : 0;
	}
	return 0;
}
