/* Another maker's network plugin; and, under another name, a library with none of its symbols. */
#include "nccl_net_abi.h"

const struct nccl_net_v6 ncclNetPlugin_v6 = { .name = "Stranger" };
