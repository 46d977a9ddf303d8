#include "dl/nccl.h"

#define AT(field) offsetof(struct rw_nccl, field)

static const char *const nccl_files[] = { "libnccl.so.2", NULL };

static const struct rw_symbol nccl_symbols[] = {
	{ "ncclGetVersion", AT(get_version), NULL, false },
	{ "ncclGetErrorString", AT(get_error_string), NULL, false },
	{ "ncclGetUniqueId", AT(get_unique_id), NULL, false },
	{ "ncclCommInitRank", AT(comm_init_rank), NULL, false },
	{ "ncclCommDestroy", AT(comm_destroy), NULL, false },
	{ "ncclCommAbort", AT(comm_abort), NULL, false },
	{ "ncclCommGetAsyncError", AT(comm_get_async_error), NULL, false },
	{ "ncclAllReduce", AT(all_reduce), NULL, false },
	{ "ncclSend", AT(send), NULL, false },
	{ "ncclRecv", AT(recv), NULL, false },
	{ "ncclGroupStart", AT(group_start), NULL, false },
	{ "ncclGroupEnd", AT(group_end), NULL, false },
	{ "ncclGetLastError", AT(get_last_error), NULL, true },
};

struct rw_nccl rw_nccl;
struct rw_library rw_nccl_library =
	RW_LIBRARY(nccl_files, nccl_symbols, rw_nccl, "Put NCCL's folder on LD_LIBRARY_PATH.");
