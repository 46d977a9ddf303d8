/* Unpredictable numbers from the kernel. Any thread; never on the data path. */
#ifndef RW_BASE_RANDOM_H
#define RW_BASE_RANDOM_H

#include <stdint.h>

uint64_t rw_random(void);

#endif
