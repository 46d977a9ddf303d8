dnl RW_FIND_NCCL
dnl Looks for the CUDA toolkit and NCCL, which only the tests with real NCCL need. Sets the
dnl conditionals HAVE_NCCL and, where the CUDA stand-in can patch the library, HAVE_CUDA_STANDIN.
AC_DEFUN([RW_FIND_NCCL], [
	AC_REQUIRE([AC_CANONICAL_HOST])
	AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit, for the tests with real NCCL @<:@/usr/local/cuda@:>@])
	AC_ARG_VAR([NCCL_HOME], [the folder with NCCL's include and lib, for the same tests])
	AC_MSG_CHECKING([for CUDA and NCCL to test with])
	rw_cuda=${CUDA_HOME:-/usr/local/cuda}
	for rw_root in /usr "$rw_cuda" $NCCL_HOME; do
		test -f "$rw_root/include/cuda_runtime_api.h" && CUDA_INCLUDEDIR=$rw_root/include
		test -f "$rw_root/include/nccl.h" && NCCL_INCLUDEDIR=$rw_root/include
		for rw_dir in "$rw_root/lib" "$rw_root/lib64" "$rw_root/lib/$host_cpu-linux-gnu"; do
			test -f "$rw_dir/libcudart.so" && CUDA_LIBDIR=$rw_dir
			test -f "$rw_dir/libnccl.so.2" && NCCL_LIBDIR=$rw_dir
		done
	done
	rw_nccl=no
	AS_IF([test -n "$CUDA_INCLUDEDIR" && test -n "$CUDA_LIBDIR" && test -n "$NCCL_INCLUDEDIR" &&
	       test -n "$NCCL_LIBDIR" && test "x$cross_compiling" != xyes], [rw_nccl=yes])
	AC_MSG_RESULT([$rw_nccl])
	AC_SUBST([CUDA_INCLUDEDIR])
	AC_SUBST([CUDA_LIBDIR])
	AC_SUBST([NCCL_INCLUDEDIR])
	AC_SUBST([NCCL_LIBDIR])
	AM_CONDITIONAL([HAVE_NCCL], [test $rw_nccl = yes])
	AM_CONDITIONAL([HAVE_CUDA_STANDIN], [test $rw_nccl = yes && test "$host_cpu" = x86_64])
])
