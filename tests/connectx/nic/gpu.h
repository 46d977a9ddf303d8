/* GPU memory and dma-bufs, as connectx.h describes them. Any thread may call in. */
#ifndef CONNECTX_GPU_H
#define CONNECTX_GPU_H

#include <stddef.h>
#include <stdint.h>

void *gpu_alloc(size_t size);
void gpu_free(void *pointer);

/* NULL for other memory. */
void *gpu_view(const void *pointer);

int dmabuf_export(const void *pointer, size_t size);

/* Where that part of a dma-buf lies. 0 or an errno. */
int dmabuf_import(int fd, uint64_t offset, uint64_t length, uint8_t **start);

#endif
