/* Says why a descriptor or a thread could not be had. Any thread. */
#ifndef RW_CONTROL_DESCRIPTORS_H
#define RW_CONTROL_DESCRIPTORS_H

#include <stddef.h>

#include "base/log.h"

/* Returns err. "what" reads as in "cannot <what>"; "sockets" is how many the plugin holds. */
int rw_explain_descriptor(struct rw_why *why, int err, const char *what, size_t sockets);

#endif
