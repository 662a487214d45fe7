#include "serve/thread_pool.h"

#include "base/threads.h"

static void *take_tasks(void *context) {
    ThreadPool *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopped) {
        if (pool->waiting == 0) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        void *task = pool->queue[pool->first++ % LONGEST_QUEUE];
        pool->waiting--;
        pool->working++;
        pthread_mutex_unlock(&pool->lock);
        pool->work(task);
        pthread_mutex_lock(&pool->lock);
        pool->working--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

bool thread_pool_start(ThreadPool *pool, void (*work)(void *task)) {
    *pool = (ThreadPool){.work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    while (pool->thread_count < POOL_SIZE && start_quiet_thread(&pool->threads[pool->thread_count], take_tasks, pool))
        pool->thread_count++;
    return pool->thread_count > 0;
}

bool thread_pool_add(ThreadPool *pool, void *task) {
    pthread_mutex_lock(&pool->lock);
    bool has_room = pool->waiting < LONGEST_QUEUE;
    if (has_room) pool->queue[(pool->first + pool->waiting++) % LONGEST_QUEUE] = task;
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return has_room;
}

bool thread_pool_stop(ThreadPool *pool) {
    if (pool->thread_count == 0) return true;
    pthread_mutex_lock(&pool->lock);
    pool->is_stopped = true;
    bool is_idle = pool->working + pool->waiting == 0;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; is_idle && i < pool->thread_count; i++) pthread_join(pool->threads[i], NULL);
    return is_idle;
}
