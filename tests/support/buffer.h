/* Memory that a test registers with the plugin. */
#ifndef RW_TEST_BUFFER_H
#define RW_TEST_BUFFER_H

#include <stddef.h>

enum rw_memory {
	RW_HOST_MEMORY,
	RW_GPU_PEERMEM,
	RW_GPU_DMABUF,
	RW_GPU_AS_HOST, /* GPU memory, registered with the host type */
};

struct buffer {
	char *data; /* for the plugin; page-aligned */
	char *view; /* the same bytes for the test: GPU memory as the GPU sees it */
	size_t size;
	enum rw_memory memory;
	void *mr;
};

#endif
