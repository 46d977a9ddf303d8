#include "cli/bench/survey.h"

#include <string.h>

#include "cli/bench/failure.h"
#include "cli/text.h"

const struct rw_survey_host *rw_survey_host_at(const struct rw_survey *survey, int host, int shift)
{
	return &survey->hosts[(host + shift + survey->host_count) % survey->host_count];
}

int rw_survey_port(const struct rw_survey_host *host, int index)
{
	return index < host->ports ? host->first_port + index : RW_NO_PORT;
}

/* One rank drives all ports of a host. On a lone host two do, so that its ports meet each other. */
static bool drives_ports(const struct rw_bench *bench)
{
	for (int rank = 1; rank < bench->team.ranks; rank++) {
		if (strcmp(bench->members[rank].host, bench->members[0].host) != 0)
			return !bench->local_rank;
	}
	return bench->local_rank < 2;
}

static int count_ports(struct rw_survey *survey, struct rw_bench *bench, int mine)
{
	int *counts;
	int err = rw_bench_gather(bench, &mine, sizeof(mine), (void **)&counts);

	if (err)
		return err;
	for (int rank = 0; rank < bench->team.ranks; rank++) {
		const int ports = RW_MIN(counts[rank], RW_MAX_MATRIX_PORTS + 1);

		if (ports <= 0)
			continue;
		if (rank == bench->team.rank)
			survey->my_host = survey->host_count;
		survey->hosts[survey->host_count++] =
			(struct rw_survey_host){ rank, survey->matrix.count, ports };
		survey->matrix.count += ports;
		survey->width = RW_MAX(survey->width, ports);
	}
	free(counts);
	if (survey->matrix.count > RW_MAX_MATRIX_PORTS)
		return rw_fail(-E2BIG,
			       "allpairs takes at most %d ports. Run it on groups of hosts.",
			       RW_MAX_MATRIX_PORTS);
	return 0;
}

static int describe_port(struct rw_survey *survey, const struct rw_bench *bench,
			 const struct rw_net *net, int index)
{
	struct rw_matrix_port *port =
		&survey->matrix.ports[survey->hosts[survey->my_host].first_port + index];
	struct nccl_props_v12 props;
	int err = rw_check_call("getProperties", rw_net_properties(net, index, &props));

	if (err)
		return err;
	*port = (struct rw_matrix_port){ .host_index = survey->my_host,
					 .index = index,
					 .speed = props.speed,
					 .failed_peer = RW_NO_PORT };
	snprintf(port->host, sizeof(port->host), "%s", bench->members[bench->team.rank].host);
	if (props.port > 1 && !strchr(props.name, ':'))
		snprintf(port->name, sizeof(port->name), "%s:%d", props.name, props.port);
	else
		snprintf(port->name, sizeof(port->name), "%s", props.name);
	return 0;
}

int rw_survey_share_ports(struct rw_survey *survey, struct rw_bench *bench)
{
	struct rw_matrix_port *ports = survey->matrix.ports, *all;
	const int first = survey->my_host < 0 ? 0 : survey->hosts[survey->my_host].first_port;
	int err = rw_bench_gather(bench, ports + first, (size_t)survey->width * sizeof(*ports),
				  (void **)&all);

	if (err)
		return err;
	for (const struct rw_survey_host *host = survey->hosts;
	     host < survey->hosts + survey->host_count; host++)
		memcpy(ports + host->first_port, all + (size_t)host->rank * (size_t)survey->width,
		       (size_t)host->ports * sizeof(*ports));
	for (struct rw_matrix_port *port = ports; port < ports + survey->matrix.count; port++) {
		rw_text_received(port->host, sizeof(port->host));
		rw_text_received(port->name, sizeof(port->name));
		rw_text_received(port->reason, sizeof(port->reason));
	}
	free(all);
	return 0;
}

static int allocate_matrix(struct rw_survey *survey)
{
	struct rw_matrix *matrix = &survey->matrix;
	const size_t count = (size_t)matrix->count;

	/* Every rank shares `width` ports, however many are its own. */
	matrix->ports = rw_allocate(count + (size_t)survey->width, sizeof(*matrix->ports));
	matrix->rates = rw_allocate(count * count, sizeof(*matrix->rates));
	if (!matrix->ports || !matrix->rates)
		return -ENOMEM;
	for (size_t pair = 0; pair < count * count; pair++)
		matrix->rates[pair] = RW_NOT_TESTED;
	return 0;
}

int rw_survey_create(struct rw_survey *survey, struct rw_bench *bench,
		     const struct rw_bench_transport *transport)
{
	const int mine = drives_ports(bench) ? transport->device_count : 0;
	int err;

	*survey = (struct rw_survey){ .my_host = -1 };
	survey->hosts = rw_allocate((size_t)bench->team.ranks, sizeof(*survey->hosts));
	err = survey->hosts ? count_ports(survey, bench, mine) : -ENOMEM;
	if (!err)
		err = allocate_matrix(survey);
	for (int index = 0; !err && index < mine; index++)
		err = describe_port(survey, bench, &transport->net, index);
	return err ? err : rw_survey_share_ports(survey, bench);
}

void rw_survey_destroy(struct rw_survey *survey)
{
	free(survey->matrix.rates);
	free(survey->matrix.ports);
	free(survey->hosts);
}
