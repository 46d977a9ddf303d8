/* GPU memory, the order in which data lands, and the CUDA and mlx5 stand-ins. */
#include <limits.h>
#include <signal.h>

#include "rig.h"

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
	view = start_with_gpu(VIRTUAL GPU_HOSTS("flush=far hold=1s tear=never", ""), "far");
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

/* As a GB300: each NIC's own function hangs from the CPU, and its Data Direct one beside a GPU. */
#define GRACE                                                                                \
	"host a\nnic n\nhost b\ngpu count=2 pcie_switch={n} c2c=yes flush=never tear=numa\n" \
	"nic n data_direct=9:3:0.0 data_direct_switch=0\n"                                   \
	"nic other data_direct=9:4:0.0 data_direct_switch=1\nnic beside pcie_switch=0\n"

static struct ibv_mr *attach(struct rig_end *end, void *memory, int fd, bool data_direct)
{
	struct ibv_mr *(*reg)(void *, uint64_t, size_t, uint64_t, int, int, int) =
		symbol("libmlx5.so.1", "mlx5dv_reg_dmabuf_mr");

	return reg(end->pd, 0, MIB, (uintptr_t)memory, fd, RIGHTS, data_direct);
}

static void a_pcie_mapping_attaches_only_beside_its_gpu(void **state)
{
	static const struct {
		const char *nic;
		bool data_direct, attaches;
	} cases[] = { { "n", true, true },
		      { "n", false, false },
		      { "other", true, false },
		      { "other", false, false },
		      { "beside", false, true } };
	char direct[PATH_MAX], gpu[PATH_MAX];
	void *memory;
	int pcie, c2c;

	open_pair(VIRTUAL GRACE);
	memory = sim->gpu_alloc(0, MIB);
	pcie = sim->dmabuf_export_pcie(memory, MIB);
	c2c = sim->dmabuf_export(memory, MIB);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		open_end(&b, "b", cases[i].nic);
		assert_int_equal(attach(&b, memory, pcie, cases[i].data_direct) ? 0 : errno,
				 cases[i].attaches ? 0 : 524);
		assert_non_null(attach(&b, memory, c2c, cases[i].data_direct));
	}
	close(pcie);
	close(c2c);
	assert_non_null(realpath("/sys/bus/pci/devices/0009:03:00.0/../..", direct));
	assert_non_null(realpath("/sys/bus/pci/devices/0000:13:00.0/../..", gpu));
	assert_string_equal(direct, gpu);
}

static void read_through(struct rig_end *end, struct ibv_mr *mr)
{
	assert_non_null(mr);
	end->peer.buffer = b.own.buffer;
	end->peer.rkey = mr->rkey;
	post(end, IBV_WR_RDMA_READ, 1);
	expect_status(end, IBV_WC_SUCCESS);
}

static void a_read_lands_only_its_own_kind_of_mapping_and_time_lands_both(void **state)
{
	struct ibv_mr *by_pcie, *by_c2c;
	struct rig_end loop;
	void *memory, *view;
	int pcie, c2c;

	open_pair(VIRTUAL GRACE);
	memory = sim->gpu_alloc(0, MIB);
	view = sim->gpu_view(memory);
	pcie = sim->dmabuf_export_pcie(memory, MIB);
	c2c = sim->dmabuf_export(memory, MIB);
	use_memory(&b, memory, attach(&b, memory, pcie, true));
	connect_ends(&a, &b);
	open_end(&loop, "b", "n");
	connect_to(&loop, &loop.own);
	by_pcie = attach(&loop, memory, pcie, true);
	by_c2c = attach(&loop, memory, c2c, true);
	close(pcie);
	close(c2c);
	deliver(MIB, 1);
	read_through(&loop, by_c2c);
	assert_true(words_filled(view, MIB, 1) < MIB / 16);
	read_through(&loop, by_pcie);
	assert_int_equal(words_filled(view, MIB, 1), MIB / 8);
	deliver(MIB, 2);
	sim->advance(50 * MS);
	assert_int_equal(words_filled(view, MIB, 2), MIB / 8);
}

static void libcuda_exports_only_under_a_context_which_can_be_pushed(void **state)
{
	int (*export)(int *, void *, size_t, int, unsigned long long), (*push)(void *);
	int (*pop)(void **), (*set)(void *), (*of_pointer)(void *, int, void *);
	int (*of_device)(int *, int, int), fd = -1, value;
	void *grace, *plain, *context, *popped;

	start_fabric("fabric 1\nhost a\ngpu c2c=yes\ngpu\n");
	export = symbol("libcuda.so.1", "cuMemGetHandleForAddressRange");
	push = symbol("libcuda.so.1", "cuCtxPushCurrent_v2");
	pop = symbol("libcuda.so.1", "cuCtxPopCurrent_v2");
	set = symbol("libcuda.so.1", "cuCtxSetCurrent");
	of_pointer = symbol("libcuda.so.1", "cuPointerGetAttribute");
	of_device = symbol("libcuda.so.1", "cuDeviceGetAttribute");
	grace = sim->gpu_alloc(0, MIB);
	plain = sim->gpu_alloc(1, MIB);
	assert_true(!of_device(&value, 100, 0) && value && !of_device(&value, 100, 1) && !value);
	assert_int_equal(set(NULL), 0);
	assert_int_equal(export(&fd, grace, MIB, 1, 0), 201);
	assert_true(!of_pointer(&context, 1, grace) && !push(context));
	assert_int_equal(export(&fd, grace, MIB - 8, 1, 1), 1);
	assert_true(!export(&fd, grace, MIB, 1, 1) && !close(fd));
	assert_true(!of_pointer(&popped, 1, plain) && !push(popped));
	assert_int_equal(export(&fd, plain, MIB, 1, 1), 801);
	assert_true(!export(&fd, plain, MIB, 1, 0) && !close(fd));
	assert_true(!pop(NULL) && !pop(&popped) && popped == context);
	assert_int_equal(pop(NULL), 201);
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
		TEST(a_pcie_mapping_attaches_only_beside_its_gpu),
		TEST(a_read_lands_only_its_own_kind_of_mapping_and_time_lands_both),
		TEST(libcuda_exports_only_under_a_context_which_can_be_pushed),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
