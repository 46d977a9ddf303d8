#include "connectx/twin/rig.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "dl/mlx5.h"

#define RECORD_BYTES 8
#define QP_NUMBER_MASK 0xffffffU

struct rig rig;
struct rig_buffers rig_buffers;
static struct rw_why why;

static void require(int err, const char *what)
{
	if (err)
		errx(1, "%s failed with %d. %s", what, err, why.text);
}

static void log_warnings(int level, unsigned long subsystems, const char *file, int line,
			 const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (level == NCCL_LOG_WARN)
		vwarnx(format, args);
	va_end(args);
}

static void *allocate(size_t size)
{
	void *memory = calloc(1, RW_MAX(size, 1));

	if (!memory)
		err(1, "calloc");
	return memory;
}

static void register_buffers(void)
{
	struct rw_buffer buffer = { .data = &rig_buffers,
				    .size = sizeof(rig_buffers),
				    .nccl_type = NCCL_PTR_HOST,
				    .dmabuf_fd = -1 };
	struct rw_port *ports[RIG_PORTS] = { rw_port_at(0), rw_port_at(1) };
	struct rw_region *region;

	require(rw_region_get(&buffer, ports, RIG_PORTS, &region, &why), "rw_region_get");
	for (unsigned i = 0; i < RIG_PORTS; i++)
		require(rw_region_keys(region, ports[i], false, &rig.keys[i], &why),
			"rw_region_keys");
}

void rig_open(enum rw_way way)
{
	rig.way = way;
	rig.nics = connectx_find();
	rig.nics->simulate_clock(false);
	setenv("NCCL_RAILWEAVE_QUEUES", way == RW_WAY_DIRECT ? "mlx5" : "verbs", 1);
	rw_log_set(log_warnings);
	rw_settings_load();
	require(rw_ports_open(&why), "rw_ports_open");
	/* libmlx5 has read it by now. The reference must have a thread domain all the same. */
	if (way != RW_WAY_DIRECT)
		unsetenv("MLX5_SHUT_UP_BF");
	if (rw_port_count() < RIG_PORTS)
		errx(1, "%d ports are needed", RIG_PORTS);

	rw_loop_lock();
	require(rw_pool_of_thread(rw_port_at(0), &rig.pool, &why), "rw_pool_of_thread");
	rw_loop_unlock();
	register_buffers();
}

static void open_area(struct area *area, const char *what, const struct rw_queue *queue,
		      const void *memory, size_t length)
{
	*area = (struct area){ .memory = memory, .told = allocate(length), .length = length };
	snprintf(area->name, sizeof(area->name), "%s QP %u/%u", what, queue->qp.port->index,
		 queue->qp.address.qpn);
}

/* In a child, since libmlx5 no longer purges a CQ that it has shown. */
static struct mlx5dv_cq show_cq(struct ibv_cq *cq)
{
	struct mlx5dv_cq copy, *shown = mmap(NULL, sizeof(*shown), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = shown == MAP_FAILED ? -1 : fork();
	int status;

	if (!child)
		_exit(rw_mlx5_queues.init_obj(&(struct mlx5dv_obj){ .cq = { cq, shown } },
					      MLX5DV_OBJ_CQ));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(1, "no child to look at a CQ");
	require(status, "mlx5dv_init_obj of a CQ");
	copy = *shown;
	munmap(shown, sizeof(*shown));
	return copy;
}

static struct cq_view *view_of_cq(const struct rw_queue *queue)
{
	struct cq_view *view;
	struct mlx5dv_cq shown;

	for (view = rig.cqs; view; view = view->next)
		if (view->cq == queue->cq)
			return view;
	shown = show_cq(queue->cq->cq);
	view = allocate(sizeof(*view));
	*view = (struct cq_view){ queue->cq, shown.buf, shown.cqe_cnt, .next = rig.cqs };
	open_area(&view->record, "record of the CQ made for", queue, shown.dbrec, RECORD_BYTES);
	rig.cqs = view;
	return view;
}

static void open_view(const struct rw_queue *queue, struct queue_view *view)
{
	struct mlx5dv_qp shown = { 0 };

	require(rw_mlx5_queues.init_obj(&(struct mlx5dv_obj){ .qp = { queue->qp.qp, &shown } },
					MLX5DV_OBJ_QP),
		"mlx5dv_init_obj of a QP");
	open_area(&view->sends, "sends of", queue, shown.sq.buf,
		  (size_t)shown.sq.wqe_cnt * shown.sq.stride);
	open_area(&view->receives, "receives of", queue, shown.rq.buf,
		  (size_t)shown.rq.wqe_cnt * shown.rq.stride);
	open_area(&view->record, "record of", queue, shown.dbrec, RECORD_BYTES);
	view->blocks = shown.sq.wqe_cnt;
	view->doorbell_page = (uint8_t *)shown.bf.reg - (uintptr_t)shown.bf.reg % RIG_PAGE_BYTES;
	view->cq = view_of_cq(queue);
}

void rig_create(unsigned port, unsigned send_depth, unsigned recv_depth, struct rw_queue *queue,
		struct queue_view *view)
{
	const struct rw_port_status *status = &rw_port_at(port)->initial;
	struct rw_qp_spec spec = { .send_depth = send_depth,
				   .recv_depth = recv_depth,
				   .status = status,
				   .gid = &status->gids[0],
				   .remote_read = true };

	require(rw_queue_create(rig.pool, rw_port_at(port), &spec, queue, &why), "rw_queue_create");
	/* ibv_create_qp would give a ring of another length, and the plain calls work on this one.
	 */
	if (rig.way == RW_WAY_PLAIN)
		queue->way = queue->cq->way = RW_WAY_PLAIN;
	if (queue->way != rig.way || queue->cq->way != rig.way || !queue->qp.in_thread_domain)
		errx(1, "a queue has fallen back to way %d, or has no thread domain", queue->way);
	open_view(queue, view);
}

void rig_take_number(const struct rw_queue *beside, struct rw_qp *qp)
{
	const struct rw_port_status *status = &beside->qp.port->initial;
	struct rw_qp_spec spec = { .domain = &beside->cq->domain->verbs,
				   .cq = beside->cq->cq,
				   .send_depth = 1,
				   .status = status,
				   .gid = &status->gids[0] };

	require(rw_qp_create(beside->qp.port, &spec, qp, &why), "rw_qp_create");
}

void rig_connect(struct rw_queue *first, struct rw_queue *second)
{
	struct rw_qp_address address = second->qp.address;

	require(rw_qp_connect(&first->qp, &address, &(struct rw_qp_route){ .responder = true },
			      &why),
		"rw_qp_connect");
	if (second != first)
		require(rw_qp_connect(&second->qp, &first->qp.address, &(struct rw_qp_route){ 0 },
				      &why),
			"rw_qp_connect");
}

void rig_destroy(struct rw_queue *queue, struct queue_view *view)
{
	rw_queue_destroy(rig.pool, queue);
	free(view->sends.told);
	free(view->receives.told);
	free(view->record.told);
}

uint32_t rig_counter(const struct area *record, unsigned word)
{
	return be32toh(((const __be32 *)record->memory)[word]);
}

unsigned rig_waiting_cqes(const struct cq_view *cq, uint32_t qp_number)
{
	unsigned count = 0;

	for (uint32_t at = rig_counter(&cq->record, 0);; at++) {
		const struct mlx5_cqe64 *cqe = &cq->ring[at % cq->entries];

		if (cqe->op_own >> 4 == MLX5_CQE_INVALID ||
		    (cqe->op_own & MLX5_CQE_OWNER_MASK) != at / cq->entries % 2)
			return count;
		count += (be32toh(cqe->sop_drop_qpn) & QP_NUMBER_MASK) == qp_number;
	}
}
