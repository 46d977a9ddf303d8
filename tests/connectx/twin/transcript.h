/*
 * Writes on stdout all that a NIC could see of a call: each change to the rings, the doorbell
 * records and the doorbell page. Of a traced call it also gives the order of those changes, of the
 * fences, and of the loads from the CQ. No byte is masked.
 *
 * It leaves out only what the NIC cannot tell: the order of the stores into a ring between two
 * other events, the width of the stores of a BlueFlame copy, a store of the value that a record
 * already has, and a look at a CQE's owner bit that nothing follows.
 */
#ifndef TWIN_TRANSCRIPT_H
#define TWIN_TRANSCRIPT_H

#include "connectx/twin/rig.h"

/* What the call wrote to the doorbell page. */
struct doorbell {
	unsigned offset;
	unsigned bytes;
};

/* Around one call of the data path. A poll has no queue. */
void transcript_begin(struct queue_view *queue, struct cq_view *cq, bool traced);
struct doorbell transcript_end(void);

/* Outside those calls. */
void transcript_queue(struct queue_view *queue);
void transcript_cqs(void);

#endif
