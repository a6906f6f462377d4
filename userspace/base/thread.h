#pragma once

#include <pthread.h>
#include <stdint.h>

/* The thread has every signal blocked from its first instruction. */
int pk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

/* Both take a monotonic deadline, and return -ETIMEDOUT once it has passed. */
int pk_thread_join(pthread_t thread, uint64_t deadline);
int pk_thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);
