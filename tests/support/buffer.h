/* Memory that a test registers with the plugin. */
#ifndef TEST_BUFFER_H
#define TEST_BUFFER_H

#include <stddef.h>

enum memory {
	HOST_MEMORY,
	GPU_PEERMEM,
	GPU_DMABUF,
	GPU_AS_HOST, /* GPU memory, registered with the host type */
};

struct buffer {
	char *data; /* for the plugin; page-aligned */
	char *view; /* the same bytes for the test: GPU memory as the GPU sees it */
	size_t size;
	enum memory memory;
	void *mr;
};

#endif
