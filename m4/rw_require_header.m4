# RW_REQUIRE_HEADER(HEADER, DEBIAN-PACKAGE, RPM-PACKAGE)
# Stops, naming the package to install, when HEADER cannot be compiled.
AC_DEFUN([RW_REQUIRE_HEADER], [
	AC_CHECK_HEADER([$1], [],
		[AC_MSG_ERROR([$1 is missing. Install $2 (Debian, Ubuntu) or $3 (Fedora, RHEL).])])
])
