/* Classification, against made-up CUDA libraries that record what is asked of them. */
#include <errno.h>
#include <stdio.h>

#include "dl/cuda.h"
#include "memory/pointer.h"
#include "unit/unit.h"

#define GPU_1 rw_pci_make(0, 0x9b, 0, 0)

static struct machine {
	enum rw_cuda_memory_type type;
	bool has_context;
	int runtime_error;
	int runtime_calls;
	int errors_cleared;
	int flushes;
} machine;

static int runtime_attributes(struct rw_cuda_pointer_attributes *attributes, const void *pointer)
{
	machine.runtime_calls++;
	*attributes = (struct rw_cuda_pointer_attributes){ .type = machine.type, .device = 1 };
	return machine.runtime_error;
}

static int bus_id(char *text, int size, int device)
{
	snprintf(text, size, "%s", device == 1 ? "0000:9B:00.0" : "0000:01:00.0");
	return 0;
}

static int clear_error(void)
{
	return machine.errors_cleared++;
}

static int flush(int target, int scope)
{
	machine.flushes++;
	return machine.runtime_error;
}

static int current_context(void **context)
{
	*context = machine.has_context ? &machine : NULL;
	return 0;
}

static int driver_attributes(unsigned count, int *attributes, void **values, unsigned long long at)
{
	bool managed = machine.type == RW_CUDA_MANAGED;

	for (unsigned i = 0; i < count; i++) {
		if (attributes[i] == RW_CU_POINTER_MEMORY_TYPE)
			*(int *)values[i] = managed ? RW_CUDA_DEVICE : (int)machine.type;
		else
			*(int *)values[i] = attributes[i] == RW_CU_POINTER_IS_MANAGED ? managed : 1;
	}
	return 0;
}

static int device_get(int *device, int ordinal)
{
	*device = ordinal;
	return 0;
}

static void install(bool runtime, bool driver, struct machine state)
{
	static const struct rw_cudart runtime_table = { .pointer_get_attributes =
								runtime_attributes,
							.device_get_pci_bus_id = bus_id,
							.get_last_error = clear_error,
							.flush_rdma_writes = flush };
	static const struct rw_cuda_driver driver_table = {
		.ctx_get_current = current_context,
		.pointer_get_attributes = driver_attributes,
		.device_get = device_get,
		.device_get_pci_bus_id = bus_id,
	};

	rw_library_replace(&rw_cudart_library, runtime ? &runtime_table : NULL);
	rw_library_replace(&rw_cuda_driver_library, driver ? &driver_table : NULL);
	machine = state;
}

static void expect_every_kind_is_told_apart(void)
{
	static const enum rw_memory_kind kinds[] = { RW_MEMORY_HOST, RW_MEMORY_PINNED,
						     RW_MEMORY_DEVICE, RW_MEMORY_MANAGED };

	for (machine.type = RW_CUDA_UNREGISTERED; machine.type <= RW_CUDA_MANAGED; machine.type++) {
		struct rw_pointer pointer = rw_pointer_classify(&machine, false);

		assert_int_equal(pointer.kind, kinds[machine.type]);
		assert_int_equal(pointer.gpu,
				 machine.type == RW_CUDA_DEVICE ? GPU_1 : RW_PCI_UNKNOWN);
	}
}

static void the_runtime_is_asked_on_a_thread_with_a_context(void **state)
{
	install(true, true, (struct machine){ .has_context = true });
	expect_every_kind_is_told_apart();
	assert_int_equal(machine.runtime_calls, 4);
}

static void a_thread_without_a_context_never_calls_the_runtime(void **state)
{
	install(true, true, (struct machine){ .has_context = false });
	expect_every_kind_is_told_apart();
	assert_int_equal(machine.runtime_calls, 0);
}

static void the_driver_answers_when_the_runtime_is_absent_or_fails(void **state)
{
	install(false, true, (struct machine){ .has_context = true });
	expect_every_kind_is_told_apart();
	install(true, true, (struct machine){ .has_context = true, .runtime_error = 35 });
	expect_every_kind_is_told_apart();
	assert_int_equal(machine.errors_cleared, 4);
}

static void a_runtime_that_has_not_started_the_driver_is_left_alone(void **state)
{
	install(true, false, (struct machine){ .type = RW_CUDA_UNREGISTERED });
	assert_int_equal(rw_pointer_classify(&machine, false).kind, RW_MEMORY_UNKNOWN);
	assert_int_equal(machine.runtime_calls, 0);
}

static void the_cuda_flush_is_done_or_is_an_error(void **state)
{
	struct rw_why why;

	install(true, true, (struct machine){ .has_context = true });
	assert_int_equal(rw_cuda_flush(&why), 0);
	assert_int_equal(machine.flushes, 1);

	machine.runtime_error = 801;
	assert_int_equal(rw_cuda_flush(&why), -EIO);
	assert_holds(why.text, "801|NCCL_RAILWEAVE_FLUSH");

	install(true, true, (struct machine){ .has_context = false });
	assert_int_equal(rw_cuda_flush(&why), -ENODEV);
	assert_int_equal(machine.flushes, 0);

	install(false, true, (struct machine){ .has_context = true });
	assert_int_equal(rw_cuda_flush(&why), -ENOENT);
	assert_holds(why.text, "NCCL_RAILWEAVE_FLUSH|libcudart.so");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_runtime_is_asked_on_a_thread_with_a_context),
		cmocka_unit_test(a_thread_without_a_context_never_calls_the_runtime),
		cmocka_unit_test(the_driver_answers_when_the_runtime_is_absent_or_fails),
		cmocka_unit_test(a_runtime_that_has_not_started_the_driver_is_left_alone),
		cmocka_unit_test(the_cuda_flush_is_done_or_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
