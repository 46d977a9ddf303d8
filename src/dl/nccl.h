/* NCCL itself, for the command only. Every int result is an ncclResult_t. */
#ifndef RW_DL_NCCL_H
#define RW_DL_NCCL_H

#include "dl/loader.h"

#define RW_NCCL_UINT8 1
#define RW_NCCL_UINT32 3
#define RW_NCCL_FLOAT32 7
#define RW_NCCL_SUM 0

struct rw_nccl_id {
	char bytes[128];
};

struct rw_nccl {
	int (*get_version)(int *version);
	const char *(*get_error_string)(int result);
	int (*get_unique_id)(struct rw_nccl_id *id);
	int (*comm_init_rank)(void **comm, int ranks, struct rw_nccl_id id, int rank);
	int (*comm_destroy)(void *comm);
	int (*comm_abort)(void *comm);
	int (*comm_get_async_error)(void *comm, int *result);
	int (*all_reduce)(const void *input, void *output, size_t count, int type, int op,
			  void *comm, void *stream);
	int (*send)(const void *data, size_t count, int type, int peer, void *comm, void *stream);
	int (*recv)(void *data, size_t count, int type, int peer, void *comm, void *stream);
	int (*group_start)(void);
	int (*group_end)(void);

	/* These may be NULL. */
	const char *(*get_last_error)(void *comm);
};

extern struct rw_nccl rw_nccl;
extern struct rw_library rw_nccl_library;

#endif
