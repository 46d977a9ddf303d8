/* The pool's lock. A signal stands in for the scheduler, and keeps a visitor from running. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "base/spin.h"
#include "unit/unit.h"

#define VISITS 2000

static struct rw_spin spin;
static unsigned long guarded;
static atomic_bool frozen, thawed, finished;
static atomic_uint yields;
static _Thread_local bool is_poller;

/* Takes the place of libc's. */
int sched_yield(void)
{
	yields += is_poller;
	return nanosleep(&(struct timespec){ .tv_nsec = 1000 }, NULL);
}

static void freeze(int number)
{
	frozen = true;
	while (!thawed)
		continue;
}

static void *visit(void *count)
{
	for (uintptr_t i = 0; i < (uintptr_t)count; i++) {
		rw_spin_lock(&spin);
		guarded++;
		rw_spin_unlock(&spin);
	}
	finished = true;
	return NULL;
}

static void the_poller_does_not_wait_for_a_holder(void **state)
{
	rw_spin_lock(&spin);
	assert_false(rw_spin_try_lock(&spin));
	rw_spin_unlock(&spin);
	assert_true(rw_spin_try_lock(&spin));
	rw_spin_unlock(&spin);
}

static void the_poller_passes_a_visitor_that_is_not_running_and_yields_at_most_once(void **state)
{
	pthread_t visitor;

	signal(SIGUSR1, freeze);
	assert_true(rw_spin_try_lock(&spin));
	assert_int_equal(pthread_create(&visitor, NULL, visit, (void *)1), 0);
	while (!spin.wanted)
		sched_yield();
	while (!frozen) {
		pthread_kill(visitor, SIGUSR1); /* ThreadSanitizer can lose a thread's first one */
		sched_yield();
	}
	rw_spin_unlock(&spin);

	is_poller = true;
	for (int call = 0; call < 1000; call++) {
		assert_true(rw_spin_try_lock(&spin));
		rw_spin_unlock(&spin);
	}
	is_poller = false;
	assert_in_range(yields, 0, 1);
	thawed = true;
	pthread_join(visitor, NULL);
}

static void a_visitor_gets_its_turns_beside_a_poller_that_never_pauses(void **state)
{
	unsigned long polls = 0;
	pthread_t visitor;

	guarded = 0;
	finished = false;
	assert_int_equal(pthread_create(&visitor, NULL, visit, (void *)VISITS), 0);
	while (!finished) {
		if (rw_spin_try_lock(&spin)) {
			guarded++;
			polls++;
			rw_spin_unlock(&spin);
		}
	}
	pthread_join(visitor, NULL);
	assert_int_equal(guarded, polls + VISITS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_poller_does_not_wait_for_a_holder),
		cmocka_unit_test(
			the_poller_passes_a_visitor_that_is_not_running_and_yields_at_most_once),
		cmocka_unit_test(a_visitor_gets_its_turns_beside_a_poller_that_never_pauses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
