// Threads that take tasks from one queue, in order of arrival.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum { POOL_SIZE = 6, LONGEST_QUEUE = 1024 };

typedef struct {
    void (*work)(void *task);
    pthread_mutex_t lock;
    pthread_cond_t changed;
    void *queue[LONGEST_QUEUE];
    size_t first, waiting, working;
    pthread_t threads[POOL_SIZE];
    size_t thread_count;
    bool is_stopped;
} ThreadPool;

// Stop it even if this failed.
bool thread_pool_start(ThreadPool *pool, void (*work)(void *task));

// False when the queue is full.
bool thread_pool_add(ThreadPool *pool, void *task);

// Does not wait for work: false means that a thread is still using what the tasks use.
bool thread_pool_stop(ThreadPool *pool);
