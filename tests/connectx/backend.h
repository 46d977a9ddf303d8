/* The queues that NCCL_RAILWEAVE_QUEUES chooses for this run of a test, as the log names them. */
#ifndef TEST_CONNECTX_BACKEND_H
#define TEST_CONNECTX_BACKEND_H

#include <stdlib.h>
#include <string.h>

static inline const char *chosen_queues(void)
{
	const char *setting = getenv("NCCL_RAILWEAVE_QUEUES");

	return setting && !strcmp(setting, "mlx5") ? "direct" : "extended";
}

#endif
