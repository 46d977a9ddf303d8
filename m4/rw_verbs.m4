dnl RW_VERBS
dnl Requires the headers of rdma-core 28 or later, and tells include/verbs_abi.h which types they have.
AC_DEFUN([RW_VERBS], [
	RW_REQUIRE_HEADER([infiniband/verbs.h], [libibverbs-dev], [rdma-core-devel])
	RW_REQUIRE_HEADER([infiniband/mlx5dv.h], [libibverbs-dev], [rdma-core-devel])
	AC_CHECK_DECL([ibv_reg_mr_iova2], [],
		[AC_MSG_ERROR([the verbs headers are older than rdma-core 28. Install newer ones, or use the wheel or the binary tarball.])],
		[[#include <infiniband/verbs.h>]])
	AC_CHECK_TYPES([struct ibv_ece, struct ibv_gid_entry, enum ibv_fork_status], [], [],
		[[#include <infiniband/verbs.h>]])
])
