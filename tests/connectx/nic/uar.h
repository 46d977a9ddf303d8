/* UAR pages: the registers through which this process rings doorbells. */
#ifndef CONNECTX_UAR_H
#define CONNECTX_UAR_H

#include "connectx/nic/fabric.h"

#define BLUEFLAME_OFFSET 0x800
#define BLUEFLAME_REGISTER_BYTES 512 /* two halves, used in turn */
#define BLUEFLAME_HALF_BYTES (BLUEFLAME_REGISTER_BYTES / 2)

/* As mmap of the device. It takes the fabric's lock, which the others need. */
void *uar_map(struct object *context, off_t offset);
void uar_unmap(struct uar *uar);

/*
 * Takes the doorbells, and reads the records of the queue pairs on each page that rang. If nobody
 * is posting, the BlueFlame copies can be compared with their WQEs.
 */
void uar_listen(bool compare);

/* What the provider may do with its mapping of each page, now and later. */
void uar_protect(int protection);

#endif
