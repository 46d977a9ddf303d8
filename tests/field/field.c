#include "field/field.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MESSAGES 3

struct seen {
	int device_count;
	struct field_device devices[FIELD_MAX_DEVICES];
	int qp_count;
	struct rw_sim_qp_info qps[64];
	struct rw_sim_mr_info gpu_mr;
	struct rw_sim_counters counters;
};

_Static_assert(sizeof(struct seen) <= SHARED_BYTES, "the ends share too little memory");

const char *field_text(const char *format, ...)
{
	static char texts[8][2048];
	static unsigned next;
	char *text = texts[next++ % RW_ARRAY_SIZE(texts)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(texts[0]), format, args);
	va_end(args);
	return text;
}

void field_host_file(const struct end *end, const char *path, const char *text)
{
	char *full =
		strdupa(field_text("%s/hosts/%d/%s", getenv("RAILWEAVE_SIM_DIR"), end->rank, path));
	FILE *file;

	if (!text) {
		assert_int_equal(remove(full), 0);
		return;
	}
	for (char *slash = full; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(full, 0700);
	}
	file = fopen(full, "w");
	check(file, "cannot write %s", full);
	fputs(text, file);
	fclose(file);
}

void field_note_devices(struct end *end)
{
	struct seen *seen = end->shared;

	check_ok(rw_net_devices(&end->net, &seen->device_count));
	assert_in_range(seen->device_count, 0, FIELD_MAX_DEVICES);
	for (int i = 0; i < seen->device_count; i++) {
		struct field_device *device = &seen->devices[i];

		check_ok(rw_net_properties(&end->net, i, &device->props));
		snprintf(device->name, sizeof(device->name), "%s", device->props.name);
		if (device->props.pci_path)
			snprintf(device->pci, sizeof(device->pci), "%s",
				 basename(device->props.pci_path));
	}
}

static void note_objects(struct end *end)
{
	struct seen *seen = end->shared;
	struct rw_sim_mr_info mr;
	uint32_t cursor = 0;

	while (seen->qp_count < (int)RW_ARRAY_SIZE(seen->qps) &&
	       !end->sim->next_qp(&cursor, &seen->qps[seen->qp_count]))
		seen->qp_count++;
	for (cursor = 0; !end->sim->next_mr(&cursor, &mr);)
		if (mr.gpu >= 0)
			seen->gpu_mr = mr;
	seen->counters = sim_count(end, "*");
}

static int device_named(struct end *end, const char *prefix)
{
	int count;

	check_ok(rw_net_devices(&end->net, &count));
	for (int device = 0; device < count; device++) {
		struct nccl_props_v12 props;

		check_ok(rw_net_properties(&end->net, device, &props));
		if (!strncmp(props.name, prefix, strlen(prefix)))
			return device;
	}
	fail_test("%s is not offered", prefix);
}

/* Returns the device to use. */
static int start(struct end *end)
{
	const struct field_case *field = end->arg;
	int device = field->device;

	if (field->traffic_class)
		end->net.config.traffic_class = field->traffic_class;
	check_ok(rw_net_init(&end->net));
	if (field->device_name)
		device = device_named(end, field->device_name);
	if (field->fuse)
		device = device_fuse(end, device, field->fuse);
	if (end->rank == 0)
		field_note_devices(end);
	return device;
}

static void run(const struct field_case *field, int ends, void (*body)(struct end *end))
{
	scene_run(&(struct scene){ .body = body,
				   .arg = field,
				   .fabric = field->fabric,
				   .ends = ends,
				   .abi = field->abi,
				   .env = field->env,
				   .end_env = { field->end_env[0], field->end_env[1] },
				   .no_init = true });
}

static void list(struct end *end)
{
	start(end);
	check_ok(rw_net_finalize(&end->net));
}

void field_list(const struct field_case *field)
{
	run(field, 1, list);
}

static void list_nothing(struct end *end)
{
	int count = 0;

	if (rw_net_init(&end->net) == NCCL_SUCCESS)
		check_ok(rw_net_devices(&end->net, &count));
	assert_int_equal(count, 0);
	assert_int_equal(sim_count(end, NULL).live_contexts, 0);
}

void field_list_fails(const struct field_case *field)
{
	run(field, 1, list_nothing);
}

static void exchange_each_way(struct end *end)
{
	const struct field_case *field = end->arg;
	const struct traffic traffic = {
		.slot = RW_MIB, .least = RW_MIB, .depth = 1, .memory = field->memory
	};
	int device = start(end);
	struct stream *streams[2];
	struct side sides[2];

	for (int from = 0; from < 2; from++) {
		sides[from] = side_between(end, from, !from, device);
		streams[from] = stream_new(&sides[from], &traffic);
		check_ok(stream_run(streams[from], MESSAGES));
		exchange(&sides[from], &(struct traffic){ .slot = 256, .memory = field->memory },
			 16);
	}
	barrier(end);
	if (end->rank == 0)
		note_objects(end);
	barrier(end);
	for (int from = 0; from < 2; from++) {
		stream_free(streams[from]);
		side_close(&sides[from]);
	}
	check_ok(rw_net_finalize(&end->net));
}

void field_works(const struct field_case *field)
{
	run(field, 2, exchange_each_way);
}

/* The receiver's accept may rightly stay pending, so it stops when the sender has its error. */
static void receive_until_told(struct end *end, int device)
{
	struct side side = { .end = end, .net = &end->net };
	struct stream *stream = NULL;
	char handle[NCCL_HANDLE_BYTES];
	nccl_result_t result = NCCL_SUCCESS;
	void *listener;
	bool progress;

	check_ok(rw_net_listen(&end->net, device, handle, &listener));
	tell(end, 0, handle, sizeof(handle));
	guarded_while(!try_hear(end, 0, handle, 1)) {
		if (result)
			continue;
		if (!side.comm) {
			result = rw_net_accept(&end->net, listener, &side.comm);
		} else if (!stream) {
			stream = stream_new(&side, &(struct traffic){ .least = 1 });
			stream_allow(stream, 1);
		} else {
			result = stream_poll(stream, &progress);
		}
	}
	stream_free(stream);
	side_close(&side);
	check_ok(rw_net_close_listen(&end->net, listener));
}

static void send_in_vain(struct end *end, int device)
{
	struct side side;

	if (side_try_connect(end, 1, device, &side) == NCCL_SUCCESS) {
		struct stream *stream = stream_new(&side, &(struct traffic){ .least = 1 });

		assert_int_not_equal(stream_run(stream, 1), NCCL_SUCCESS);
		stream_free(stream);
		side_close(&side);
	}
	tell(end, 1, "", 1);
}

static void fail_to_send(struct end *end)
{
	(end->rank == 0 ? send_in_vain : receive_until_told)(end, start(end));
	check_ok(rw_net_finalize(&end->net));
}

void field_fails(const struct field_case *field)
{
	run(field, 2, fail_to_send);
}

const char *field_names(void)
{
	const struct seen *seen = scene_shared();
	const char *names = "";

	for (int i = 0; i < seen->device_count; i++)
		names = field_text("%s%s%s", names, i ? " " : "", seen->devices[i].name);
	return names;
}

const struct field_device *field_device(int index)
{
	const struct seen *seen = scene_shared();

	assert_in_range(index, 0, seen->device_count - 1);
	return &seen->devices[index];
}

static const struct rw_sim_qp_info *find_qp(const char *port, bool sending)
{
	const struct seen *seen = scene_shared();

	for (const struct rw_sim_qp_info *qp = seen->qps; qp < seen->qps + seen->qp_count; qp++)
		if (!strncmp(qp->port, port, strlen(port)) &&
		    (sending ? qp->bytes_sent : qp->bytes_received) >= 64 * RW_KIB)
			return qp;
	fail_test("no queue pair on %s carried the payload", port);
}

const struct rw_sim_qp_info *field_sender(const char *port)
{
	return find_qp(port, true);
}

const struct rw_sim_qp_info *field_receiver(const char *port)
{
	return find_qp(port, false);
}

const struct rw_sim_mr_info *field_gpu_registration(void)
{
	const struct seen *seen = scene_shared();

	check(seen->gpu_mr.length, "no GPU memory was registered");
	return &seen->gpu_mr;
}

const struct rw_sim_counters *field_counters(void)
{
	const struct seen *seen = scene_shared();

	return &seen->counters;
}

/* An argument such as "f12_*" picks tests. */
int main(int argc, char **argv)
{
	fabric_init(argv);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return field_address_tests() + field_device_tests() + field_limit_tests() +
		       field_loss_tests() + field_plane_tests() + field_provider_tests() +
		       field_restart_tests() + field_setting_tests() + field_doubt_tests() +
		       field_reason_tests() + field_remedy_tests() + field_unreached_tests() !=
	       0;
}
