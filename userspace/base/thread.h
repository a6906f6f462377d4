#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

/* The thread has every signal blocked from its first instruction. */
int pk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

/* Both take a monotonic deadline, and return -ETIMEDOUT once it has passed. */
int pk_thread_join(pthread_t thread, uint64_t deadline);
/*
 * Lets go of the mutex meanwhile, and may wake for nothing. It is no condition variable, as to
 * signal one of glibc's can mean waiting until an earlier waiter has had the CPU.
 */
int pk_thread_wait(sem_t *wake, pthread_mutex_t *mutex, uint64_t deadline);
