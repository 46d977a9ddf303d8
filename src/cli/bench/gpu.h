/*
 * The GPU of this process, through the CUDA runtime.
 *
 * Threading: the thread that called rw_gpu_select.
 * Errors:    reported through failure.h.
 */
#ifndef RW_BENCH_GPU_H
#define RW_BENCH_GPU_H

#include <stddef.h>

/* Takes GPU `index` modulo their number. Comes before the other calls. */
int rw_gpu_select(int index);

int rw_gpu_allocate(size_t size, void **data);
void rw_gpu_free(void *data);

/* Both return when the bytes are in place. */
int rw_gpu_upload(void *to, const void *from, size_t size);
int rw_gpu_download(void *to, const void *from, size_t size);

/* A dma-buf descriptor to close. Fails quietly where the driver has none to give. */
int rw_gpu_export(void *data, size_t size, int *fd);

int rw_gpu_stream_create(void **stream);
void rw_gpu_stream_destroy(void *stream);

/* 1 if the stream has finished its work, 0 if not. */
int rw_gpu_stream_idle(void *stream);

#endif
