/* railweave sim: runs a command on a simulated fabric. */
#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/execute.h"
#include "cli/json.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "sim/host/launch.h"

#define SUFFIX ".fabric"

static const char usage[] = "FABRIC -- COMMAND [ARGUMENT...]\n--check FABRIC\n--list\n--fault TEXT";

static const char help[] =
	"Runs a command on simulated RDMA hardware. It needs no NIC, GPU or privileges. "
	"FABRIC is a fabric file, or the name of a ready-made one. Each process picks its "
	"host by name or index in RAILWEAVE_SIM_HOST; RAILWEAVE_SIM_HOSTS holds their number.\v"
	"Exit status: the command's; 1 if it broke a rule of the verbs; 2 for wrong usage "
	"or a bad fabric file.";

enum {
	CHECK = RW_FIRST_LONG_KEY,
	LIST,
	FAULT,
	JSON
};

static const struct argp_option option_table[] = {
	{ .doc = "Options:" },
	{ "check", CHECK, .doc = "describe FABRIC, or say what is wrong with it" },
	{ "list", LIST, .doc = "list the ready-made fabrics" },
	{ "fault", FAULT, "TEXT",
	  .doc = "give a running fabric a fault, such as 'pull node0:mlx5_0 for=3s'" },
	{ "json", JSON, .doc = "with --check or --list, print JSON" },
	{ 0 },
};

struct options {
	bool check, list, json;
	const char *fault;
	char **arguments; /* the fabric and all that follows it, or NULL */
};

static volatile pid_t command_pid;

static char *ready_made_folder(void)
{
	return rw_locate("sim/fabrics", RW_PKGDATADIR "/fabrics");
}

/* A file of that name comes first. */
static char *find_fabric(const char *name)
{
	char *folder, *path = NULL;
	struct stat info;

	if (strchr(name, '/') || (!stat(name, &info) && !S_ISDIR(info.st_mode)))
		return sim_must(strdup(name));
	folder = ready_made_folder();
	if (!folder || asprintf(&path, "%s/%s" SUFFIX, folder, name) < 0)
		path = NULL;
	free(folder);
	if (path && !access(path, F_OK))
		return path;
	free(path);
	rw_cli_error("'%s' is neither a file nor a ready-made fabric; see 'railweave sim --list'",
		     name);
	return NULL;
}

static struct sim_spec *load_fabric(const char *name, char **text)
{
	char *path = find_fabric(name);
	struct sim_spec *spec = NULL;
	struct sim_error error;
	size_t size;

	*text = NULL;
	if (!path)
		return NULL;
	*text = sim_read_file(path, &size, &error);
	if (*text)
		spec = sim_spec_parse(*text, size, &error);
	if (!spec && error.line)
		rw_cli_error("%s:%u: %s", path, error.line, error.text);
	else if (!spec)
		rw_cli_error("%s: %s", path, error.text);
	else if (spec->idle_router)
		rw_cli_error("%s:%u: warning: " SIM_IDLE_ROUTER, path, spec->idle_router);
	free(path);
	return spec;
}

static json_t *describe_ready_made(const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	struct sim_error error;
	size_t size;
	char *text = sim_read_file(path, &size, &error);
	const char *summary = text ? text + strspn(text, "# ") : "";
	json_t *entry = json_pack("{s:s%, s:s%}", "name", name, strlen(name) - strlen(SUFFIX),
				  "summary", summary, strcspn(summary, "\n"));

	free(text);
	return entry;
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static int print_report(const char *key, json_t *list)
{
	json_t *report = rw_json_report("sim", 1);

	json_object_set_new(report, key, list);
	return rw_json_print(report) ? RW_EXIT_PROBLEM : RW_EXIT_FINE;
}

static int list_fabrics(bool as_json)
{
	char *folder = ready_made_folder();
	json_t *fabrics, *entry;
	glob_t found = { 0 };
	size_t i;

	if (!folder || chdir(folder)) {
		rw_cli_error("the ready-made fabrics are missing from " RW_PKGDATADIR
			     "; reinstall");
		free(folder);
		return RW_EXIT_PROBLEM;
	}
	free(folder);
	fabrics = json_array();
	glob("./*" SUFFIX, 0, NULL, &found);
	for (i = 0; i < found.gl_pathc; i++)
		json_array_append_new(fabrics, describe_ready_made(found.gl_pathv[i]));
	globfree(&found);
	if (as_json)
		return print_report("fabrics", fabrics);
	json_array_foreach(fabrics, i, entry)
		printf("%-12s %s\n", text_at(entry, "name"), text_at(entry, "summary"));
	json_decref(fabrics);
	return RW_EXIT_FINE;
}

/* The last in the table, which is the one that programs prefer. */
static void port_address(const struct sim_port_spec *port, char out[INET6_ADDRSTRLEN])
{
	const uint8_t *raw = port->gids[port->gid_count ? port->gid_count - 1 : 0].raw;

	if (port->link == SIM_LINK_IB)
		snprintf(out, INET6_ADDRSTRLEN, "lid %u", port->lid);
	else if (!port->gid_count)
		snprintf(out, INET6_ADDRSTRLEN, "none");
	else if (sim_gid_is_ipv4(raw))
		inet_ntop(AF_INET, raw + 12, out, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, raw, out, INET6_ADDRSTRLEN);
}

static json_t *describe_port(const struct sim_spec *spec, uint32_t index)
{
	const struct sim_port_spec *port = &spec->ports[index];
	const struct sim_nic_spec *nic = &spec->nics[port->nic];
	char name[3 * SIM_NAME_MAX], address[INET6_ADDRSTRLEN], pci[SIM_PCI_TEXT];

	sim_port_name(spec, index, name, sizeof(name));
	port_address(port, address);
	return json_pack("{s:s, s:s, s:s, s:f, s:f, s:i, s:s, s:s}", "port", name, "profile",
			 nic->profile.name, "pci",
			 nic->pci.address == SIM_NONE ? "none"
						      : sim_pci_text(nic->pci.address, pci),
			 "reported_gbps", (double)port->rate / 1e9, "real_gbps",
			 (double)port->real_rate / 1e9, "mtu", (int)port->mtu, "switch",
			 port->attached == SIM_NONE ? "none" : spec->switches[port->attached].name,
			 "address", address);
}

static int describe_fabric(const struct sim_spec *spec, bool as_json)
{
	json_t *ports = json_array(), *port;
	size_t i;

	for (uint32_t index = 0; index < spec->port_count; index++)
		json_array_append_new(ports, describe_port(spec, index));
	if (as_json)
		return print_report("ports", ports);
	printf("hosts %u, ports %u, GPUs %u, faults %u\n\n", spec->host_count, spec->port_count,
	       spec->gpu_count, spec->fault_count);
	printf("%-20s %-14s %-13s %6s %6s %5s  %-9s %s\n", "Port", "Profile", "PCI", "Gb/s", "Real",
	       "MTU", "Switch", "Address");
	json_array_foreach(ports, i, port)
		printf("%-20s %-14s %-13s %6g %6g %5g  %-9s %s\n", text_at(port, "port"),
		       text_at(port, "profile"), text_at(port, "pci"),
		       json_number_value(json_object_get(port, "reported_gbps")),
		       json_number_value(json_object_get(port, "real_gbps")),
		       json_number_value(json_object_get(port, "mtu")), text_at(port, "switch"),
		       text_at(port, "address"));
	json_decref(ports);
	return RW_EXIT_FINE;
}

static int give_fault(const char *text)
{
	const char *folder = getenv("RAILWEAVE_SIM_DIR");
	struct sim_error error;
	char found[PATH_MAX];

	if ((folder || sim_fabric_find(found, sizeof(found), &error)) &&
	    sim_fabric_fault(folder ? folder : found, text, &error))
		return RW_EXIT_FINE;
	rw_cli_error("%s", error.text);
	return RW_EXIT_PROBLEM;
}

/* What the terminal sends reaches the command by itself. */
static void pass_on(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (command_pid > 0 && info->si_code != SI_KERNEL)
		kill(command_pid, number);
}

static _Noreturn void execute(char **command, const char *libraries, const struct sim_spec *spec)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sim_use_libraries(libraries);
	sim_use_extra_libraries(libraries, spec);
	_exit(rw_cli_execute(command));
}

static int run_command(char **command, const char *libraries, const struct sim_spec *spec)
{
	static const int passed[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
	struct sigaction action = { .sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART };
	int status;

	command_pid = fork();
	if (!command_pid)
		execute(command, libraries, spec);
	for (size_t i = 0; i < SIM_COUNT(passed); i++)
		sigaction(passed[i], &action, NULL);
	if (command_pid < 0 || waitpid(command_pid, &status, 0) < 0) {
		rw_cli_error("cannot run %s: %s", command[0], strerror(errno));
		return RW_EXIT_PROBLEM;
	}
	command_pid = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Without the stand-in, the command would run on the machine's real NICs. */
static char *find_libraries(void)
{
	char *path = rw_locate("sim/lib/libibverbs.so", RW_PRIVATEDIR "/sim/lib/libibverbs.so");

	if (!path) {
		rw_cli_error("the stand-in libraries are missing from " RW_PRIVATEDIR
			     "/sim; reinstall");
		return NULL;
	}
	if (strpbrk(path, ":;")) {
		rw_cli_error("LD_LIBRARY_PATH cannot hold %s; move it to a path with no ':' or ';'",
			     path);
		free(path);
		return NULL;
	}
	*strrchr(path, '/') = '\0';
	*strrchr(path, '/') = '\0';
	return path;
}

/* Takes the spec. */
static int run_on_fabric(struct sim_spec *spec, const char *text, char **command)
{
	char *libraries = find_libraries();
	int status = RW_EXIT_PROBLEM, violations;
	struct sim_fabric fabric;
	struct sim_error error;

	if (!libraries) {
		sim_spec_free(spec);
	} else if (!sim_fabric_start(&fabric, spec, text, &error)) {
		rw_cli_error("%s", error.text);
	} else {
		status = run_command(command, libraries, spec);
		violations = sim_fabric_stop(&fabric);
		if (violations)
			rw_cli_error("the command broke the rules of the verbs %d time%s",
				     violations, violations == 1 ? "" : "s");
		if (violations && !status)
			status = RW_EXIT_PROBLEM;
	}
	free(libraries);
	return status;
}

static int use_fabric(char **arguments, bool check, bool as_json)
{
	char **command = arguments + 1 + (arguments[1] && !strcmp(arguments[1], "--"));
	struct sim_spec *spec;
	int status = RW_EXIT_USAGE;
	char *text;

	if (check && command[0])
		return rw_cli_usage_error("unexpected '%s'; options come before FABRIC",
					  command[0]);
	if (!check && (!command[0] || as_json))
		return rw_cli_usage_error(as_json ? "--json needs --check or --list"
						  : "give a command after the fabric");
	spec = load_fabric(arguments[0], &text);
	if (spec && check) {
		status = describe_fabric(spec, as_json);
		sim_spec_free(spec);
	} else if (spec) {
		status = run_on_fabric(spec, text, command);
	}
	free(text);
	return status;
}

static int check_options(const struct options *options)
{
	const bool needs_fabric = !options->list && !options->fault;

	if (options->check + options->list + !!options->fault > 1)
		return rw_cli_usage_error("give only one of --check, --list and --fault");
	if (!needs_fabric && options->arguments)
		return rw_cli_usage_error("unexpected '%s'%s", options->arguments[0],
					  options->fault ? "; put the whole fault in quotes" : "");
	if (needs_fabric && !options->arguments)
		return rw_cli_usage_error("give a fabric");
	return RW_EXIT_FINE;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case CHECK:
		options->check = true;
		return 0;
	case LIST:
		options->list = true;
		return 0;
	case JSON:
		options->json = true;
		return 0;
	case FAULT:
		if (options->fault)
			return rw_cli_usage_error("give one --fault at a time");
		options->fault = arg;
		return 0;
	case ARGP_KEY_ARGS:
		options->arguments = state->argv + state->next;
		return 0;
	case ARGP_KEY_END:
		return check_options(options);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = { option_table, parse_option, usage, .doc = help };

int rw_cmd_sim(int argc, char **argv)
{
	struct options options = { 0 };

	/* Options after the fabric belong to the command. */
	rw_cli_parse(&argp, ARGP_IN_ORDER, argc, argv, &options);
	if (options.arguments)
		return use_fabric(options.arguments, options.check, options.json);
	return options.fault ? give_fault(options.fault) : list_fabrics(options.json);
}
