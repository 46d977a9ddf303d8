#include "sim/engine/timer.h"

static bool before(const struct sim_timer *a, const struct sim_timer *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void put(struct sim_timers *timers, struct sim_timer *timer, uint32_t slot)
{
	timers->heap[slot] = timer;
	timer->slot = slot;
}

static void sift(struct sim_timers *timers, struct sim_timer *timer, uint32_t slot)
{
	struct sim_timer **heap = timers->heap;

	for (; slot > 1 && before(timer, heap[slot / 2]); slot /= 2)
		put(timers, heap[slot / 2], slot);
	for (uint32_t child; (child = 2 * slot) <= timers->count; slot = child) {
		if (child < timers->count && before(heap[child + 1], heap[child]))
			child++;
		if (!before(heap[child], timer))
			break;
		put(timers, heap[child], slot);
	}
	put(timers, timer, slot);
}

void sim_timer_set(struct sim_timers *timers, struct sim_timer *timer, uint64_t at)
{
	timer->at = at;
	timer->order = timers->order++;
	if (timer->slot) {
		sift(timers, timer, timer->slot);
		return;
	}
	if (++timers->count >= timers->capacity) {
		timers->capacity = 2 * timers->count + 16;
		timers->heap =
			sim_must(reallocarray(timers->heap, timers->capacity, sizeof(void *)));
	}
	timers->traffic += timer->traffic;
	sift(timers, timer, timers->count);
}

void sim_timer_cancel(struct sim_timers *timers, struct sim_timer *timer)
{
	struct sim_timer *last;

	if (!timer->slot)
		return;
	last = timers->heap[timers->count--];
	if (last != timer)
		sift(timers, last, timer->slot);
	timers->traffic -= timer->traffic;
	timer->slot = 0;
}
