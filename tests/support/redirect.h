/* Redirects the plugin's calls into libc, and nobody else's, in the library as it is shipped. */
#ifndef TEST_REDIRECT_H
#define TEST_REDIRECT_H

#include "support/scene.h"

/* Call it before init. False if the plugin does not import that function. */
bool redirect(const struct end *end, const char *function, void *replacement);

#endif
