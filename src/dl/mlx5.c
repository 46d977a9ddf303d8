#include "dl/mlx5.h"

#include <stdlib.h>
#include <string.h>

#define AT(field) offsetof(struct rw_mlx5, field)

static const char *const mlx5_files[] = { "libmlx5.so.1", "libmlx5.so", NULL };

static const struct rw_symbol mlx5_symbols[] = {
	{ "mlx5dv_is_supported", AT(is_supported), "MLX5_1.8", false },
	{ "mlx5dv_get_data_direct_sysfs_path", AT(get_data_direct_sysfs_path), "MLX5_1.25", false },
	{ "mlx5dv_reg_dmabuf_mr", AT(reg_dmabuf_mr), "MLX5_1.25", false },
};

struct rw_mlx5 rw_mlx5;
struct rw_library rw_mlx5_library =
	RW_LIBRARY(mlx5_files, mlx5_symbols, rw_mlx5, "Data Direct needs rdma-core 54 or later.");

static const struct rw_symbol queue_symbols[] = {
	{ "mlx5dv_is_supported", offsetof(struct rw_mlx5_queues, is_supported), "MLX5_1.8", false },
	{ "mlx5dv_init_obj", offsetof(struct rw_mlx5_queues, init_obj), "MLX5_1.2", false },
};

struct rw_mlx5_queues rw_mlx5_queues;
struct rw_library rw_mlx5_queues_library = RW_LIBRARY(mlx5_files, queue_symbols, rw_mlx5_queues,
						      "Direct queues need rdma-core 22 or later.");

bool rw_mlx5_variable_is_on(const char *name, bool unset)
{
	const char *value = getenv(name);

	return value ? strcmp(value, "0") != 0 : unset;
}
