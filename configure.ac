AC_PREREQ([2.69])
AC_INIT([Railweave], [0.2.0], [], [railweave])
AC_CONFIG_SRCDIR([include/nccl_net_abi.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static pic-only])

dnl Only the headers are needed: both libraries are loaded at run time.
RW_VERBS
RW_REQUIRE_HEADER([hwloc.h], [libhwloc-dev], [hwloc-devel])

dnl The command links these; the plugin does not.
RW_REQUIRE_HEADER([jansson.h], [libjansson-dev], [jansson-devel])
RW_REQUIRE_HEADER([cjson/cJSON.h], [libcjson-dev], [cjson-devel])
RW_REQUIRE_HEADER([expat.h], [libexpat1-dev], [expat-devel])
RW_REQUIRE_HEADER([gelf.h], [libelf-dev], [elfutils-libelf-devel])

dnl Part of libc from glibc 2.34.
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([shm_open], [rt])

AC_ARG_ENABLE([tests],
	[AS_HELP_STRING([--disable-tests], [build without the tests, which need cmocka])],
	[], [enable_tests=yes])
AS_IF([test "x$enable_tests" = xyes], [
	AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [:],
		[AC_MSG_ERROR([cmocka is missing. Install libcmocka-dev (Debian, Ubuntu) or libcmocka-devel (Fedora, RHEL), or pass --disable-tests.])])
])
AM_CONDITIONAL([BUILD_TESTS], [test "x$enable_tests" = xyes])

AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([assertions],
	[AS_HELP_STRING([--enable-assertions], [abort on a broken invariant; for tests, never for jobs])])
AS_IF([test "x$enable_assertions" = xyes],
	[AC_DEFINE([RW_ASSERTIONS], [1], [Define to check rw_assert().])])

AC_ARG_ENABLE([sanitizer],
	[AS_HELP_STRING([--enable-sanitizer=LIST], [build with -fsanitize=LIST])],
	[SANITIZER=$enableval
	 SANITIZER_FLAGS="-fsanitize=$enableval -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER])
AC_SUBST([SANITIZER_FLAGS])
AM_CONDITIONAL([SANITIZED], [test -n "$SANITIZER"])
AM_CONDITIONAL([THREAD_SANITIZED], [test "x$SANITIZER" = xthread])

dnl The emulated ConnectX is written for x86-64, against the kernel's headers of Linux 5.12.
AS_IF([test "x$host_cpu" = xx86_64],
	[AC_CHECK_DECL([UVERBS_METHOD_REG_DMABUF_MR],
		[AC_CHECK_LIB([mlx5], [mlx5dv_init_obj], [have_connectx=yes], [], [-libverbs])], [],
		[[#include <rdma/ib_user_ioctl_cmds.h>]])])
AM_CONDITIONAL([HAVE_CONNECTX], [test "x$have_connectx" = xyes])

RW_FIND_NCCL
RW_PACKAGING

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
