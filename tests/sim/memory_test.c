/* GPU memory, the order in which data lands, and the CUDA and mlx5 stand-ins. */
#include <signal.h>

#include "rig.h"

#define GPU_HOSTS(gpu, nic)                                                                      \
	"host a\nnic n\nhost b peermem=yes\ngpu pcie_switch=s " gpu "\nnic n pcie_switch=s " nic \
	"\nnic far\n"

/* Gives b's end a buffer on its GPU, and returns the GPU's view of it. */
static void *start_with_gpu(const char *text, const char *nic)
{
	void *memory;

	start_fabric(text);
	open_end(&a, "a", "n");
	open_end(&b, "b", nic);
	memory = sim->gpu_alloc(0, MIB);
	use_memory(&b, memory, ibv_reg_mr(b.pd, memory, MIB, RIGHTS));
	connect_ends(&a, &b);
	return sim->gpu_view(memory);
}

static void deliver(uint32_t size, uint64_t seed)
{
	fill(a.buffer, size, seed);
	post_receive(&b, 0);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, size);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_status(&b, IBV_WC_SUCCESS);
}

static void flush_through(const char *nic, uint32_t size)
{
	struct rig_end flush;

	open_end(&flush, "b", nic);
	connect_to(&flush, &flush.own);
	flush.peer.buffer = b.own.buffer;
	flush.peer.rkey = ibv_reg_mr(flush.pd, b.buffer, MIB, RIGHTS)->rkey;
	post(&flush, IBV_WR_RDMA_READ, size);
	expect_status(&flush, IBV_WC_SUCCESS);
}

static void *symbol(const char *library, const char *name)
{
	void *found = dlsym(dlopen(library, RTLD_NOW), name);

	assert_non_null(found);
	return found;
}

static int touch(void *memory)
{
	return *(volatile char *)memory;
}

static void the_cpu_cannot_touch_gpu_memory(void **state)
{
	start_with_gpu(VIRTUAL GPU_HOSTS("", ""), "n");
	assert_int_equal(fabric_wait(fabric_fork("b", touch, b.buffer), 60), 128 + SIGSEGV);
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ 1, 1, 1, 1, 64 }, false);
	connect_ends(&a, &b);
	assert_int_equal(try_post(&b, IBV_WR_RDMA_WRITE, 8, IBV_SEND_INLINE), EINVAL);
	post_receive(&b, 32);
	post(&a, IBV_WR_SEND, 32); /* by scatter-to-CQE */
	sim->wait_idle();
	expect_violations(2);
}

static void data_is_hidden_until_a_read_through_the_same_nic(void **state)
{
	for (int served = 0; served < 2; served++) {
		void *view = start_with_gpu(
			served ? "fabric 1\n" GPU_HOSTS("", "") : VIRTUAL GPU_HOSTS("", ""), "n");

		deliver(MIB, 1);
		flush_through("far", 1);
		flush_through("n", 0);
		assert_int_equal(words_filled(view, MIB, 1), 0);
		flush_through("n", 1);
		assert_int_equal(words_filled(view, MIB, 1), MIB / 8);
		assert_int_equal(COUNT("b:n", gpu_flushes), 1);
	}
}

static void a_newer_gpu_hides_data_only_from_a_far_nic(void **state)
{
	void *view = start_with_gpu(VIRTUAL GPU_HOSTS("flush=far hold=1s", ""), "n");

	deliver(KIB, 1);
	assert_int_equal(words_filled(view, KIB, 1), KIB / 8);
	view = start_with_gpu(VIRTUAL GPU_HOSTS("flush=far hold=1s", ""), "far");
	deliver(KIB, 1);
	assert_int_equal(words_filled(view, KIB, 1), 0);
	sim->advance(SECOND);
	assert_int_equal(words_filled(view, KIB, 1), KIB / 8);
}

static void a_reader_sees_whole_lines_land_out_of_order(void **state)
{
	const uint64_t *view = start_with_gpu(VIRTUAL GPU_HOSTS("", ""), "n");
	const size_t size = 64UL * KIB;
	bool gap = false;

	deliver(size, 1);
	while (sim->gpu_land(1)) {
		for (size_t word = 0; word < size / 8; word += 16) {
			assert_int_equal(!view[word], !view[word + 15]);
			gap |= word && view[word] && !view[word - 1];
		}
	}
	assert_true(gap);
	assert_int_equal(words_filled(view, size, 1), size / 8);
}

static void a_registration_keeps_the_old_pages_of_a_freed_address(void **state)
{
	void *old_view = start_with_gpu(VIRTUAL GPU_HOSTS("flush=never", ""), "n"), *again;

	assert_int_equal(sim->gpu_free(b.buffer), 0);
	again = sim->gpu_alloc(0, MIB);
	deliver(KIB, 1);
	assert_int_equal(words_filled(sim->gpu_view(again), KIB, 1), 0);
	assert_int_equal(words_filled(old_view, KIB, 1), KIB / 8);
}

static void gpu_memory_needs_peermem_or_a_dma_buf(void **state)
{
	char *memory;
	int fd;

	open_pair(VIRTUAL "host a\nnic n dmabuf=no\nhost b page=64K\ngpu flush=never\nnic n\n");
	memory = sim->gpu_alloc(0, MIB);
	assert_true(!ibv_reg_mr(b.pd, memory, MIB, RIGHTS) && errno == EFAULT);
	assert_true(!ibv_reg_dmabuf_mr(a.pd, 0, 0, 0, -1, 0) && errno == EOPNOTSUPP);
	assert_true(!ibv_reg_dmabuf_mr(b.pd, 0, 0, 0, -1, 0) && errno == EBADF);
	assert_int_equal(sim->dmabuf_export(memory + 4096, 65536), -EINVAL);
	fd = sim->dmabuf_export(memory, MIB);
	assert_true(!ibv_reg_dmabuf_mr(b.pd, 4096, KIB, (uintptr_t)memory, fd, RIGHTS) &&
		    errno == EINVAL);
	assert_true(!ibv_reg_dmabuf_mr(b.pd, 0, MIB + 1, (uintptr_t)memory, fd, RIGHTS) &&
		    errno == EINVAL);
	memory += 65536;
	use_memory(&b, memory, ibv_reg_dmabuf_mr(b.pd, 65536, KIB, (uintptr_t)memory, fd, RIGHTS));
	assert_ptr_equal(b.mr->addr, 65536);
	close(fd);
	assert_true(!ibv_reg_dmabuf_mr(b.pd, 0, KIB, 0, fd, RIGHTS) && errno == EBADF);
	connect_ends(&a, &b);
	deliver(KIB, 1);
	assert_int_equal(words_filled(sim->gpu_view(memory), KIB, 1), KIB / 8);
}

static void gpu_memory_out_of_reach_gives_status_4(void **state)
{
	start_with_gpu(VIRTUAL GPU_HOSTS("", "gpu_access=broken"), "n");
	post(&b, IBV_WR_RDMA_WRITE, KIB);
	assert_int_equal(expect_status(&b, IBV_WC_LOC_PROT_ERR).vendor_err, 81);
	start_with_gpu(VIRTUAL GPU_HOSTS("", "gpu_access=broken"), "n");
	post_receive(&b, 0);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, KIB);
	expect_status(&b, IBV_WC_LOC_PROT_ERR);
	expect_status(&a, IBV_WC_REM_OP_ERR);
}

static void a_small_write_can_be_torn_and_land_after_its_completion(void **state)
{
	bool torn = false, late = false;

	start_pair(VIRTUAL "random reorder=words\n" TWO_HOSTS);
	fill(a.buffer, 64, 1);
	post(&a, IBV_WR_RDMA_WRITE, 64);
	for (size_t landed; (landed = words_filled(b.buffer, 64, 1)) < 8;) {
		struct ibv_wc wc;

		torn |= landed > 0;
		late |= ibv_poll_cq(a.cq, 1, &wc) == 1;
	}
	assert_true(torn && late);
}

static void cudart_classifies_pointers_and_minds_the_threads_context(void **state)
{
	int (*set_device)(int), (*classify)(void *, const void *), (*bus_id)(char *, int, int);
	int (*allocate)(void **, size_t), attributes[22];
	void *memory = NULL;
	char text[16];

	start_fabric("fabric 1\nhost a\ngpu\ngpu pci=0000:ab:00.0\n");
	set_device = symbol("libcudart.so.13", "cudaSetDevice");
	classify = symbol("libcudart.so.13", "cudaPointerGetAttributes");
	bus_id = symbol("libcudart.so.13", "cudaDeviceGetPCIBusId");
	allocate = symbol("libcudart.so.13", "cudaMalloc");
	assert_true(!classify(attributes, text) && attributes[0] == 0);
	assert_int_equal(COUNT(NULL, cuda_contexts_created), 1);
	assert_true(set_device(2) && !set_device(1) && !allocate(&memory, 100));
	assert_true(!classify(attributes, memory) && attributes[0] == 2 && attributes[1] == 1);
	assert_int_equal(bus_id(text, sizeof(text), 1), 0);
	assert_string_equal(text, "0000:AB:00.0");
	assert_int_equal(COUNT(NULL, cuda_calls), 6);
	expect_violations(1);
}

static void libmlx5_reports_data_direct_and_out_of_order_receives(void **state)
{
	int (*direct_path)(void *, char *, size_t), (*query)(void *, void *);
	uint64_t answer[32] = { [2] = 1 << 16 };
	char path[200];

	start_fabric("fabric 1\nhost a\nnic n data_direct=0009:03:00.0 ooo_recv=512\nnic plain\n");
	direct_path = symbol("libmlx5.so.1", "mlx5dv_get_data_direct_sysfs_path");
	query = symbol("libmlx5.so.1", "mlx5dv_query_device");
	assert_int_equal(direct_path(open_nic("a", "plain"), path, sizeof(path)), ENODEV);
	assert_int_equal(direct_path(open_nic("a", "n"), path, sizeof(path)), 0);
	assert_memory_equal(path, "/devices/", 9);
	assert_string_equal(strrchr(path, '/'), "/0009:03:00.0");
	assert_int_equal(query(open_nic("a", "n"), answer), 0);
	assert_int_equal(answer[176 / 8], 512);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(the_cpu_cannot_touch_gpu_memory),
		TEST(data_is_hidden_until_a_read_through_the_same_nic),
		TEST(a_newer_gpu_hides_data_only_from_a_far_nic),
		TEST(a_reader_sees_whole_lines_land_out_of_order),
		TEST(a_registration_keeps_the_old_pages_of_a_freed_address),
		TEST(gpu_memory_needs_peermem_or_a_dma_buf),
		TEST(gpu_memory_out_of_reach_gives_status_4),
		TEST(a_small_write_can_be_torn_and_land_after_its_completion),
		TEST(cudart_classifies_pointers_and_minds_the_threads_context),
		TEST(libmlx5_reports_data_direct_and_out_of_order_receives),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
