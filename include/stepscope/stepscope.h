/* Marks the steps, spans and counters of a training program. Link with -lstepscope-record.
 *
 * Under `stepscope record`, the first call starts this process's log. Anywhere else every call does nothing. The
 * functions never fail and never wait for the disk. They may be called from any thread, but not from a signal handler.
 */
#ifndef STEPSCOPE_STEPSCOPE_H
#define STEPSCOPE_STEPSCOPE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Brackets one training step. A step lasts until the next one begins. */
void stepscope_step_begin(void);
void stepscope_step_end(void);

/* Brackets a named range on this thread. Give both calls the same name. Ranges may nest. The name is copied; a
 * process may use up to 4096 different names of spans and counters, and further ones are ignored. */
void stepscope_span_begin(const char *name);
void stepscope_span_end(const char *name);

/* Records a value at this moment, to three decimals. A value that is not finite is ignored. */
void stepscope_counter(const char *name, double value);

#ifdef __cplusplus
}
#endif

#endif
