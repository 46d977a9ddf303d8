/* Every slot of each of our CollNet tables, over each of a vendor's. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"
#include "support/fabric.h"

#define P(n) ((void *)(uintptr_t)(n))
#define OUTPUT P(MOCK_OUTPUT)
#define WIDE ((size_t)0x500000007) /* spoilt by any cut to 32 bits */

/* The call must give the vendor's result, and its output in out. */
#define check_forwards(call, ...)                                  \
	({                                                         \
		void *out = STALE_REQUEST;                         \
                                                                   \
		check_gives(call, vendor_record()->result);        \
		check(out == OUTPUT, "%s lost its output", #call); \
		expect_call(__VA_ARGS__);                          \
	})

static int vendor_abi(void)
{
	return (int)strtol(trial->vendor + 1, NULL, 10);
}

/* The largest that both tables can carry, if they have 64 bits from that version. */
static size_t size_for(int wide_from, size_t narrow)
{
	return RW_MIN(trial->abi, vendor_abi()) >= wide_from ? WIDE : narrow;
}

static void call_set_up_slots(void)
{
	void *handles[] = { "a", "b", "c" };
	nccl_result_t result = vendor_record()->result;
	int supported = STALE_INT;

	check_forwards(coll->v6.connect(handles, 3, 1, "here", &out),
		       "connect 1 of 3 on here to c");
	check_gives(coll->v6.reduce_support(9, 2, &supported), result);
	check(supported == MOCK_OUTPUT, "reduce_support lost its output");
	expect_call("reduce_support 9 2");
	check_gives(COLL_SLOT(close_listen)("here"), result);
	expect_call("close_listen here");
	check_gives(COLL_SLOT(close_coll)(P(1)), result);
	expect_call("close_coll 0x1");
}

static void call_memory_slots(void)
{
	size_t size = size_for(8, INT_MAX);

	check_forwards(trial->abi < 8 ? coll->v6.reg_mr(P(1), P(2), (int)size, 3, &out)
				      : coll->v8.reg_mr(P(1), P(2), size, 3, &out),
		       "reg_mr 0x1 0x2 %#zx 3", size);
	check_forwards(coll->v6.reg_mr_dmabuf(P(1), P(2), WIDE, 3, WIDE + 1, 4, &out),
		       "reg_mr_dmabuf 0x1 0x2 0x500000007 3 0x500000008 4");
	check_gives(coll->v6.dereg_mr(P(1), P(2)), vendor_record()->result);
	expect_call("dereg_mr 0x1 0x2");
}

static void call_data_slots(void)
{
	size_t count = size_for(9, INT_MAX);
	int done = STALE_INT, size = STALE_INT;

	check_forwards(
		trial->abi < 9
			? coll->v6.iallreduce(P(1), P(2), P(3), (int)count, 4, 5, P(6), P(7), &out)
			: coll->v9.iallreduce(P(1), P(2), P(3), count, 4, 5, P(6), P(7), &out),
		"iallreduce 0x1 0x2 0x3 %#zx 4 5 0x6 0x7", count);
	check_forwards(COLL_SLOT(iflush)(P(1), P(2), INT_MAX, P(3), &out),
		       "iflush 0x1 0x2 0x7fffffff 0x3");
	check_gives(COLL_SLOT(test)(P(1), &done, &size), vendor_record()->result);
	check(done == MOCK_OUTPUT && size == MOCK_OUTPUT + 1, "test lost its outputs");
	expect_call("test 0x1");
}

#define CALL_PART_SLOTS(v, size)                                                                 \
	({                                                                                       \
		struct nccl_part_##v parts[2];                                                   \
                                                                                                 \
		memset(parts, 0xff, sizeof(parts)); /* v8's padding is not part of its size */   \
		for (int i = 0; i < 2; i++) {                                                    \
			parts[i].mr = P(0xa + i);                                                \
			parts[i].address = P(0xc + i);                                           \
			parts[i].size = (size) - (size_t)i;                                      \
		}                                                                                \
		check_forwards(coll->v.iallgather(P(1), P(2), 2, parts, WIDE + 1, WIDE + 2,      \
						  WIDE + 3, P(3), &out),                         \
			       "iallgather 0x1 0x2 2 [0xa 0xc %#zx] [0xb 0xd %#zx] 0x500000008 " \
			       "0x500000009 0x50000000a 0x3",                                    \
			       size, (size)-1);                                                  \
		check_forwards(coll->v.ireducescatter(P(1), 2, parts, P(2), WIDE + 1, WIDE + 2,  \
						      WIDE + 3, 3, 4, P(5), &out),               \
			       "ireducescatter 0x1 2 [0xa 0xc %#zx] [0xb 0xd %#zx] 0x2 "         \
			       "0x500000008 0x500000009 0x50000000a 3 4 0x5",                    \
			       size, (size)-1);                                                  \
	})

static void call_part_slots(void)
{
	size_t size = size_for(9, UINT32_MAX);

	if (trial->abi < 8)
		return;
	if (vendor_abi() < 8)
		check(!coll->v8.iallgather && !coll->v8.ireducescatter, "a slot leads nowhere");
	else if (trial->abi == 8)
		CALL_PART_SLOTS(v8, size);
	else
		CALL_PART_SLOTS(v9, size);
}

static void check_size_limit(void)
{
	size_t wanted = vendor_abi() < 9 ? 512 * RW_MIB : MOCK_MAX_COLL_BYTES;
	struct nccl_props_v12 v12;
	struct nccl_props_v11 v11;
	struct nccl_props_v9 v9;

	if (trial->abi == 12) {
		check_ok(coll->v12.get_properties(0, &v12));
		assert_int_equal(v12.max_coll_bytes, wanted);
	} else if (trial->abi == 11) {
		check_ok(coll->v11.get_properties(0, &v11));
		assert_int_equal(v11.max_coll_bytes, wanted);
	} else if (trial->abi >= 9) {
		check_ok(coll->v9.get_properties(0, &v9));
		assert_int_equal(v9.max_coll_bytes, wanted);
	}
}

static void call_every_slot(void)
{
	static const nccl_result_t results[] = { NCCL_REMOTE_ERROR, NCCL_SUCCESS };
	struct comm comm = open_comm(0xabc00000001);

	check_ok(comm.result);
	expect_call("init %s %s", trial->vendor,
		    RW_MIN(trial->abi, vendor_abi()) >= 11 ? "0xabc00000001" : "0");
	assert_string_equal(coll->v6.name, "SHARP");
	vendor_device_for(&comm, trial->abi < 9 ? 1 : 2);
	expect_call("listen mlx5_2:1 %s", vendor_abi() >= 11 ? "0xc000" : "(nil)");
	check_size_limit();
	for (size_t i = 0; i < RW_ARRAY_SIZE(results); i++) {
		vendor_record()->result = results[i];
		call_set_up_slots();
		call_memory_slots();
		call_data_slots();
		call_part_slots();
	}
	close_comm(&comm);
	expect_call("%s", RW_MIN(trial->abi, vendor_abi()) >= 11 ? "finalize 0xc000" : "");
	expect_warnings(0, "");
}

static void arguments_and_results_pass_between_any_two_versions(void **state)
{
	char vendor[16];

	for_each_abi(abi) {
		for_each_abi(version) {
			snprintf(vendor, sizeof(vendor), "v%d", version);
			run_trial(&(struct trial){ .abi = abi, .vendor = vendor }, call_every_slot);
		}
	}
}

static void expect_first_call(void)
{
	check_ok(open_comm(0).result);
	expect_call("init v%d 0", RW_MIN(trial->abi, 11));
}

static void the_vendors_table_is_the_one_that_nccl_would_take(void **state)
{
	for_each_abi(abi)
		run_trial(&(struct trial){ .abi = abi, .vendor = "open" }, expect_first_call);
}

static void pass_too_much(void)
{
	struct nccl_part_v9 parts[17] = { { .size = WIDE } };
	void *out;

	check_ok(open_comm(0).result);
	vendor_record()->call[0] = '\0';
	check_gives(coll->v12.iallreduce(P(1), P(2), P(3), WIDE, 4, 5, P(6), P(7), &out),
		    NCCL_INTERNAL_ERROR);
	expect_warnings(1, "too large");
	if (vendor_abi() < 8) {
		check_gives(coll->v12.reg_mr(P(1), P(2), WIDE, 3, &out), NCCL_INTERNAL_ERROR);
	} else {
		check_gives(coll->v12.iallgather(P(1), P(2), 1, parts, 1, 1, 1, P(3), &out),
			    NCCL_INTERNAL_ERROR);
		check_gives(
			coll->v12.ireducescatter(P(1), 17, parts, P(2), 1, 1, 1, 3, 4, P(5), &out),
			NCCL_INVALID_ARGUMENT);
	}
	expect_call("%s", "");
}

static void a_size_that_an_old_vendor_cannot_take_is_refused_and_not_cut(void **state)
{
	run_trial(&(struct trial){ .abi = 12, .vendor = "v6" }, pass_too_much);
	run_trial(&(struct trial){ .abi = 12, .vendor = "v8" }, pass_too_much);
}

static void expect_cleared_slots(void)
{
	union {
		struct nccl_props_v6 v6;
		struct nccl_props_v12 largest;
	} props;

	check_ok(open_comm(0).result);
	check(trial->abi < 8 || (!coll->v8.iallgather && !coll->v8.ireducescatter),
	      "NCCL would call a slot that the vendor cleared");
	check_ok(net->v6.get_properties(0, &props.v6));
	assert_int_equal(props.v6.ptr_support, NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF);
	check_ok(coll->v6.get_properties(0, &props.v6));
	assert_int_equal(props.v6.ptr_support, NCCL_PTR_HOST | NCCL_PTR_CUDA);
	assert_null(coll->v6.reg_mr_dmabuf);
}

static void slots_that_the_vendors_init_clears_are_not_offered(void **state)
{
	for_each_abi(abi)
		run_trial(&(struct trial){ .abi = abi,
					   .vendor = "open",
					   .quirks = "no-parts no-dmabuf" },
			  expect_cleared_slots);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_and_results_pass_between_any_two_versions),
		cmocka_unit_test(the_vendors_table_is_the_one_that_nccl_would_take),
		cmocka_unit_test(a_size_that_an_old_vendor_cannot_take_is_refused_and_not_cut),
		cmocka_unit_test(slots_that_the_vendors_init_clears_are_not_offered),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, start_fabric, stop_fabric);
}
