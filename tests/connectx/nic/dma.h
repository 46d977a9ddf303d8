/*
 * A NIC's access to the memory of an object's owner, which may be another process.
 *
 * Errors: false if that process is gone. Memory that it has unmapped is fatal.
 */
#ifndef CONNECTX_DMA_H
#define CONNECTX_DMA_H

#include "connectx/nic/fabric.h"

bool dma_read(const struct object *owner, void *to, const void *from, size_t length);

/* It lands after every earlier write, and the last 8 bytes of each 128 after the others. */
bool dma_write(const struct object *owner, void *to, const void *from, size_t length);

bool dma_read_record(const struct object *owner, const __be32 *record, uint32_t *value);

/* Lets the processes that share a fabric reach this one. */
void dma_allow(void);

#endif
