dnl RW_PACKAGING
dnl What `make install` adds besides the programs. Sets the conditionals DEFAULT_PLUGIN and MAN_PAGES.
AC_DEFUN([RW_PACKAGING], [
	AC_ARG_ENABLE([default-plugin],
		[AS_HELP_STRING([--enable-default-plugin],
			[also install libnccl-net.so, which NCCL loads without being asked])])
	AM_CONDITIONAL([DEFAULT_PLUGIN], [test "x$enable_default_plugin" = xyes])

	dnl The man pages are made from --help. A release tarball has them ready.
	AS_IF([test "x$cross_compiling" != xyes], [AC_CHECK_PROG([HELP2MAN], [help2man], [help2man])])
	rw_man=yes
	AS_IF([test -z "$HELP2MAN" && test ! -d "$srcdir/packaging/man"], [
		rw_man=no
		AC_MSG_NOTICE([no man pages will be installed: they need help2man and a native build])
	])
	AM_CONDITIONAL([MAN_PAGES], [test $rw_man = yes])
])
