/* libmlx5, in two tables: releases that lack Data Direct fail to load the first alone. */
#ifndef RW_DL_MLX5_H
#define RW_DL_MLX5_H

#include <infiniband/verbs.h>

#include "dl/loader.h"

#define RW_MLX5_ACCESS_DATA_DIRECT 1

struct rw_mlx5 {
	bool (*is_supported)(struct ibv_device *device);
	int (*get_data_direct_sysfs_path)(struct ibv_context *context, char *path, size_t size);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access, int mlx5_access);
};

extern struct rw_mlx5 rw_mlx5;
extern struct rw_library rw_mlx5_library;

struct mlx5dv_obj;

struct rw_mlx5_queues {
	bool (*is_supported)(struct ibv_device *device);
	int (*init_obj)(struct mlx5dv_obj *objects, uint64_t types);
};

extern struct rw_mlx5_queues rw_mlx5_queues;
extern struct rw_library rw_mlx5_queues_library;

/* Reads one of libmlx5's switches from the environment, by libmlx5's rule. */
bool rw_mlx5_variable_is_on(const char *name, bool unset);

#endif
