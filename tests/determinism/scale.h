/*
 * Scripts on NICs that run one command at a time, in 300 us. A case prints all its figures, and
 * only then fails for those that missed their bounds.
 */
#ifndef DETERMINISM_SCALE_H
#define DETERMINISM_SCALE_H

#include "determinism/script.h"

/* Two hosts of eight NICs, on one network. */
void scale_begin(const char *nic_options, const char *settings);
void scale_finish(void);

/* Of the present case, which asserts at its end that there are none. */
extern unsigned misses;

void expect(bool met, const char *bound);
int forget_misses(void **state);

#define CASE(name) cmocka_unit_test_setup(name, forget_misses)

#endif
