/* Advice that depends on the real kernel: limits, capabilities and routing tables. */
#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process_limits.h"
#include "control/descriptors.h"
#include "device/limits.h"
#include "unit/unit.h"

#define SKIPPED 77

/* What a child changes stays its own. Its text comes back through a pipe. */
static struct rw_why in_child(bool (*body)(struct rw_why *why))
{
	struct rw_why why = { "" };
	int ends[2], status;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	child = fork();
	if (!child)
		_exit(body(&why) ? write(ends[1], &why, sizeof(why)) != sizeof(why) : SKIPPED);
	close(ends[1]);
	assert_true(read(ends[0], &why, sizeof(why)) >= 0);
	close(ends[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
		skip();
	assert_int_equal(status, 0);
	return why;
}

static bool register_past_the_limit(struct rw_why *why)
{
	static struct rw_nic nic = { .name = "mlx5_0", .limits.max_mr = 100 };

	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }))
		return false;
	rw_explain_registration_limit(&nic, -ENOMEM, RW_MIB, why);
	return true;
}

static bool register_in_a_user_namespace(struct rw_why *why)
{
	return !unshare(CLONE_NEWUSER) && register_past_the_limit(why);
}

static void the_capability_does_not_count_in_a_user_namespace(void **state)
{
	assert_holds(in_child(register_in_a_user_namespace).text,
		     "lock 65536 bytes|CAP_IPC_LOCK does not count|hard limit lifted first");
}

/* The kernel's own verdict: mlock goes by the same rule as a registration. */
static bool register_and_lock(struct rw_why *why)
{
	static char pages[RW_MIB];

	if (!register_past_the_limit(why))
		return false;
	rw_explain_more(why, syscall(SYS_mlock, pages, sizeof(pages)) ? " Refused." : " Locked.");
	return true;
}

static void memlock_is_blamed_only_if_the_kernel_holds_us_to_it(void **state)
{
	struct rw_why why = in_child(register_and_lock);

	assert_int_equal(!!strstr(why.text, "ulimit -l"), !!strstr(why.text, "Refused."));
	assert_int_equal(!!strstr(why.text, "huge pages"), !!strstr(why.text, "Locked."));
}

static bool run_out_of_descriptors(struct rw_why *why)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, 200 }))
		return false;
	rw_explain_descriptor(why, -EMFILE, "open a socket", 3);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, 100 }))
		return false;
	rw_explain_descriptor_remedy(why);
	return true;
}

static void descriptors_are_raised_where_the_limit_lies(void **state)
{
	assert_holds(in_child(run_out_of_descriptors).text,
		     "all 100 descriptors|`ulimit -n 200`|hard limit of 100|LimitNOFILE");
}

static void a_refused_thread_does_not_blame_descriptors(void **state)
{
	struct rw_why why;

	rw_explain_descriptor(&why, -EAGAIN, "start the service thread", 0);
	assert_holds(why.text, "pids.max");
	assert_null(strstr(why.text, "ulimit -n"));
}

static void flow_control_is_advised_only_on_roce(void **state)
{
	static struct rw_port port = { .initial.link_layer = IBV_LINK_LAYER_INFINIBAND };

	configure("NCCL_IB_SL=0");
	assert_null(strstr(rw_loss_advice(&port), "PFC"));
	port.initial.link_layer = IBV_LINK_LAYER_ETHERNET;
	assert_holds(rw_loss_advice(&port), "PFC|NCCL_IB_TC is not set");
	configure("NCCL_IB_TC=106");
	assert_holds(rw_loss_advice(&port), "PFC|that NCCL_IB_TC names");
}

static bool write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	return file && fputs(text, file) >= 0 && !fclose(file);
}

static bool ip(const char *commands)
{
	FILE *batch =
		popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w"); /* NOLINT(cert-env33-c) */

	return batch && fputs(commands, batch) >= 0 && !pclose(batch);
}

static void judge(const char *name, const char *address, const char *control, struct rw_why *why)
{
	struct rw_gid gid = { .roce_version = 2 };

	inet_pton(AF_INET6, address, gid.raw);
	rw_explain_more(why, " %s:%s", name,
			rw_gids_have_no_route(&gid, 1, control) ? "none" : "maybe");
}

/* In a network namespace of its own. Nothing is sent. */
static bool change_routes(struct rw_why *why)
{
	char map[32];

	snprintf(map, sizeof(map), "0 %u 1", getuid());
	if (unshare(CLONE_NEWNET) &&
	    (unshare(CLONE_NEWUSER | CLONE_NEWNET) || !write_file("/proc/self/uid_map", map)))
		return false;
	if (!ip("link add rail type veth peer name mgmt\nlink set rail up\nlink set mgmt up\n"
		"address add 198.18.0.1/16 dev rail\naddress add 203.0.113.1/24 dev mgmt\n"))
		return false;
	judge("on-link", "::ffff:198.18.200.1", "mgmt", why);
	judge("elsewhere", "::ffff:192.0.2.1", "mgmt", why);
	judge("ipv6", "2001:db8::1", "mgmt", why);
	ip("route add default via 203.0.113.254\n");
	judge("by-control", "::ffff:192.0.2.1", "mgmt", why);
	judge("by-another", "::ffff:192.0.2.1", "lo", why);
	ip("route add default via 198.18.0.254 table 101\n");
	judge("by-policy", "::ffff:192.0.2.1", "mgmt", why);
	return true;
}

static void an_address_has_no_route_only_if_no_table_could_hold_one(void **state)
{
	assert_string_equal(
		in_child(change_routes).text,
		" on-link:maybe elsewhere:none ipv6:maybe by-control:none by-another:maybe "
		"by-policy:maybe");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_capability_does_not_count_in_a_user_namespace),
		cmocka_unit_test(memlock_is_blamed_only_if_the_kernel_holds_us_to_it),
		cmocka_unit_test(descriptors_are_raised_where_the_limit_lies),
		cmocka_unit_test(a_refused_thread_does_not_blame_descriptors),
		cmocka_unit_test(flow_control_is_advised_only_on_roce),
		cmocka_unit_test(an_address_has_no_route_only_if_no_table_could_hold_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
