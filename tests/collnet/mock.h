/*
 * A vendor's SHARP plugin that moves no data, and records each call as a line of text. The build
 * makes libnccl-net-NAME.so of it for each set of tables: v6 to v12 with one, and "open" with v6 to
 * v11, where only v11 fuses, as in the open-source plugin.
 *
 *   MOCK_SHARP_DEVICES  its devices in order, as "mlx5_1,mlx5_0+mlx5_2,mlx4_0:3"; the number is the
 *                       port in the properties
 *   MOCK_SHARP_QUIRKS   any of: init-fails, second-init-fails, connect-fails, fusion-fails,
 *                       no-gpudirect, and for slots that init clears: no-parts, no-dmabuf, no-test
 *   MOCK_SHARP_ALOUD    if set, the lines also go to standard error, as does "opened" at load
 */
#ifndef TEST_COLLNET_MOCK_H
#define TEST_COLLNET_MOCK_H

#include "nccl_collnet_abi.h"

#define MOCK_MAX_COLL_BYTES ((size_t)3 << 32)
#define MOCK_OUTPUT 0x7e57 /* what a data slot writes through each of its outputs */

/* Each thread has its own. */
struct mock_record {
	char call[256];       /* the last one */
	nccl_result_t result; /* for the data slots to give */
};

struct mock_counts {
	int inits;
	int contexts; /* open ones */
	int fusions;
};

struct mock_record *mock_record(void);
struct mock_counts mock_counts(void);

#endif
