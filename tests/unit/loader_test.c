#include <dlfcn.h>
#include <errno.h>

#include "dl/verbs.h"
#include "unit/unit.h"

static struct table {
	int (*absolute)(int value);
	void (*missing)(void);
} table;

static const char *const libc[] = { "libnone.so.1", "libc.so.6", NULL };
static const char *const nowhere[] = { "libnone.so.1", "libnone.so", NULL };

static const struct rw_symbol lenient[] = {
	{ "abs", offsetof(struct table, absolute), NULL, false },
	{ "no_such_function", offsetof(struct table, missing), NULL, true },
};

static const struct rw_symbol strict[] = {
	{ "abs", offsetof(struct table, absolute), NULL, false },
	{ "labs", offsetof(struct table, missing), "NO_SUCH_1.0", false },
};

static struct rw_why why;

static void a_later_file_serves_and_optional_symbols_may_be_absent(void **state)
{
	struct rw_library library = RW_LIBRARY(libc, lenient, table, "");

	assert_int_equal(rw_library_load(&library, NULL, &why), 0);
	assert_int_equal(table.absolute(-3), 3);
	assert_null(table.missing);
}

static void a_missing_library_is_named_with_the_remedy(void **state)
{
	struct rw_library library = RW_LIBRARY(nowhere, lenient, table, "Install none.");

	assert_int_equal(rw_library_load(&library, NULL, &why), -ENOENT);
	assert_holds(why.text, "libnone.so.1|No such file|Install none.");
	assert_int_equal(rw_library_load(&library, "libc.so.6", &why), 0);
}

static void a_symbol_of_another_version_does_not_count(void **state)
{
	struct rw_library library = RW_LIBRARY(libc, strict, table, "");

	assert_int_equal(rw_library_load(&library, NULL, &why), -ENOSYS);
	assert_holds(why.text, "libc.so.6|labs@NO_SUCH_1.0");
	assert_null(table.absolute);
}

static void attaching_never_brings_a_library_in_and_loading_binds_real_verbs(void **state)
{
	assert_int_equal(rw_library_attach(&rw_verbs_library, &why), -ENOENT);
	assert_null(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD));

	assert_int_equal(rw_library_load(&rw_verbs_library, NULL, &why), 0);
	assert_non_null(rw_verbs.reg_mr_iova2);
	assert_non_null(rw_verbs.query_gid_ex);
	assert_non_null(rw_verbs.set_ece);
	rw_library_forget(&rw_verbs_library);
	assert_int_equal(rw_library_attach(&rw_verbs_library, &why), 0);
}

static int always_seven(int value)
{
	return 7;
}

static void a_replaced_table_stays_until_it_is_restored(void **state)
{
	struct rw_library library = RW_LIBRARY(libc, lenient, table, "");

	rw_library_replace(&library, &(struct table){ .absolute = always_seven });
	rw_library_forget(&library);
	assert_int_equal(rw_library_load(&library, NULL, &why), 0);
	assert_int_equal(table.absolute(-3), 7);

	rw_library_replace(&library, NULL);
	assert_int_equal(rw_library_load(&library, NULL, &why), -ENOENT);

	rw_library_restore(&library);
	assert_int_equal(rw_library_load(&library, NULL, &why), 0);
	assert_int_equal(table.absolute(-3), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_later_file_serves_and_optional_symbols_may_be_absent),
		cmocka_unit_test(a_missing_library_is_named_with_the_remedy),
		cmocka_unit_test(a_symbol_of_another_version_does_not_count),
		cmocka_unit_test(attaching_never_brings_a_library_in_and_loading_binds_real_verbs),
		cmocka_unit_test(a_replaced_table_stays_until_it_is_restored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
