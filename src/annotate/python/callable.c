#include "annotate/python/callable.h"

// PyMemberDef, PyType_Slot and PyType_Spec, and their numbers.
typedef struct {
    const char *name;
    int type;
    ssize_t offset;
    int flags;
    const char *help;
} TypeMember;
typedef struct {
    int id;
    union {
        const TypeMember *members;
        Bind *bind;
    };
} TypeSlot;
typedef struct {
    const char *name;
    int size, item_size;
    unsigned flags;
    const TypeSlot *slots;
} TypeSpecification;
enum { MEMBER_SSIZE = 19, MEMBER_READ_ONLY = 1, SLOT_DESCRIPTOR_GET = 54, SLOT_MEMBERS = 72 };
enum { HAS_VECTORCALL = 1 << 11, IS_METHOD_DESCRIPTOR = 1 << 17, HAS_VERSION_TAG = 1 << 18 };

PythonObject *callable_type(PythonObject *bases, Bind *bind) {
    static TypeMember members[] = {{"__vectorcalloffset__", MEMBER_SSIZE, 0, MEMBER_READ_ONLY, NULL}, {0}};
    members[0].offset = python.callable_size;
    TypeSlot slots[] = {{SLOT_MEMBERS, .members = members}, {bind ? SLOT_DESCRIPTOR_GET : 0, .bind = bind}, {0}};
    unsigned flags = HAS_VERSION_TAG | HAS_VECTORCALL | (bind ? IS_METHOD_DESCRIPTOR : 0);
    int size = (int)python.callable_size + (int)sizeof(CallableFields);
    return python.new_type(&(TypeSpecification){"stepscope.CCallable", size, 0, flags, slots}, bases);
}

CallableFields *callable_fields(PythonObject *self) { return (void *)((char *)self + python.callable_size); }

PythonObject *call_unseen(const CallableFields *callable, PythonObject *function, PythonObject *first,
                          PythonObject *second, PythonObject *third) {
    PythonObject *tracer = python.call_with(callable->get_trace, NULL);
    if (!tracer) return NULL;
    // Not always, as a profiler that did not see the call would charge its time to the job's own function.
    void *thread = python.suspend_tracing && tracer != python.none ? python.thread_state() : NULL;
    python.drop_reference(tracer);
    if (thread) python.suspend_tracing(thread);
    PythonObject *result = python.call_with(function, first, second, third, NULL);
    if (thread) python.resume_tracing(thread);
    return result;
}
