/* All that a black-box test needs; scene.h has an example. Link $(HARNESS_LIBS). */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include "support/census.h"
#include "support/check.h"
#include "support/connectx.h"
#include "support/fabric.h"
#include "support/logs.h"
#include "support/pattern.h"
#include "support/redirect.h"
#include "support/scene.h"
#include "support/side.h"
#include "support/stream.h"

/* For a scene's env: an end whose peer has gone or given up gets its error at once. */
#define NO_EXIT_DELAY "NCCL_RAILWEAVE_PEER_EXIT_SECONDS=0 "

#endif
