#include "serve/crew.h"

#include "base/threads.h"

static void *take_tasks(void *context) {
    Crew *crew = context;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_stopped) {
        if (crew->waiting == 0) {
            pthread_cond_wait(&crew->changed, &crew->lock);
            continue;
        }
        void *task = crew->queue[crew->first++ % LONGEST_QUEUE];
        crew->waiting--;
        crew->working++;
        pthread_mutex_unlock(&crew->lock);
        crew->work(task);
        pthread_mutex_lock(&crew->lock);
        crew->working--;
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

bool crew_start(Crew *crew, void (*work)(void *task)) {
    *crew = (Crew){.work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    while (crew->thread_count < CREW_SIZE && start_quiet_thread(&crew->threads[crew->thread_count], take_tasks, crew))
        crew->thread_count++;
    return crew->thread_count > 0;
}

bool crew_add(Crew *crew, void *task) {
    pthread_mutex_lock(&crew->lock);
    bool has_room = crew->waiting < LONGEST_QUEUE;
    if (has_room) crew->queue[(crew->first + crew->waiting++) % LONGEST_QUEUE] = task;
    pthread_cond_signal(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
    return has_room;
}

bool crew_stop(Crew *crew) {
    if (crew->thread_count == 0) return true;
    pthread_mutex_lock(&crew->lock);
    crew->is_stopped = true;
    bool is_idle = crew->working + crew->waiting == 0;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; is_idle && i < crew->thread_count; i++) pthread_join(crew->threads[i], NULL);
    return is_idle;
}
