/* Redirects the plugin's calls into libc, and nobody else's, in the library as it is shipped. */
#ifndef RW_TEST_REDIRECT_H
#define RW_TEST_REDIRECT_H

#include "support/scene.h"

/* Call it before init. False if the plugin does not import that function. */
bool rw_redirect(const struct rw_end *end, const char *function, void *replacement);

#endif
