/*
 * How long a NIC's writes may still be on their way to a GPU. Nothing reports their arrival but a
 * read through the same NIC, so where that cannot be had, time stands in for it.
 */
#ifndef RW_TRANSPORT_PATH_LANDING_H
#define RW_TRANSPORT_PATH_LANDING_H

#include "base/clock.h"

/* From the write's completion, or from when its QP was stopped. */
#define RW_LANDING_TIME (100 * RW_MSEC)

/* A NIC that has died takes no commands. It is taken to write nothing after this. */
#define RW_DEAD_LANDING_TIME (500 * RW_MSEC)

#endif
