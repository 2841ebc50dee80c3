/* An OMPT tool's bookkeeping: it numbers each thread, region and task in its own ompt_data_t,
 * and checks that every later callback and inquiry gives that number back. */
#pragma once
#include "client.h"

#include <omp-tools.h>

struct party {
	const char *name;
	uint64_t mark;
	atomic_long threads, regions, implicit_tasks, created, finished, inquiries;
	ompt_get_thread_data_t get_thread_data;
	ompt_get_parallel_info_t get_parallel_info;
	ompt_get_task_info_t get_task_info;
};

enum object { THREAD = 1, REGION, IMPLICIT_TASK, TASK };

static inline void name_object(struct party *party, ompt_data_t *data, enum object object, long number)
{
	HOLDS(data->value == 0);
	data->value = party->mark << 56 | (uint64_t)object << 48 | number;
}

static inline enum object kind_of(struct party *party, const ompt_data_t *data)
{
	HOLDS(data->value >> 56 == party->mark);
	return data->value >> 48 & 0xff;
}

static inline void thread_begins(struct party *party, ompt_data_t *thread)
{
	name_object(party, thread, THREAD, party->threads++);
}

static inline void region_begins(struct party *party, ompt_data_t *task, ompt_data_t *region)
{
	HOLDS(kind_of(party, task) >= IMPLICIT_TASK);
	name_object(party, region, REGION, party->regions++);
}

static inline void region_ends(struct party *party, ompt_data_t *region, ompt_data_t *task)
{
	HOLDS(kind_of(party, region) == REGION && kind_of(party, task) >= IMPLICIT_TASK);
}

static inline void implicit_task(struct party *party, int endpoint, ompt_data_t *region, ompt_data_t *task, int flags)
{
	if (endpoint == ompt_scope_end) {
		HOLDS(kind_of(party, task) == IMPLICIT_TASK);
		return;
	}
	HOLDS(flags & ompt_task_initial || kind_of(party, region) == REGION);
	name_object(party, task, IMPLICIT_TASK, party->implicit_tasks++);
}

static inline void task_is_created(struct party *party, ompt_data_t *parent, ompt_data_t *task)
{
	ompt_data_t *current, *region, *region_again;
	int team_size;

	HOLDS(kind_of(party, parent) >= IMPLICIT_TASK && kind_of(party, party->get_thread_data()) == THREAD);
	HOLDS(party->get_task_info(0, NULL, &current, NULL, &region, NULL) == 2);
	HOLDS(party->get_parallel_info(0, &region_again, &team_size) == 2 && region->value == region_again->value);
	/* libomp makes an undeferred task the current one first. */
	HOLDS(current->value == parent->value || current == task);
	party->inquiries++;
	name_object(party, task, TASK, party->created++);
}

static inline void task_is_scheduled(struct party *party, ompt_data_t *prior, int status, ompt_data_t *next)
{
	HOLDS(kind_of(party, prior) >= IMPLICIT_TASK && (!next || kind_of(party, next) >= IMPLICIT_TASK));
	party->finished += status == ompt_task_complete || status == ompt_taskwait_complete;
}

static inline void report(struct party *party)
{
	printf("%s: %ld regions, %ld created, %ld finished\n", party->name, party->regions, party->created, party->finished);
}
