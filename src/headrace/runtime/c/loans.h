/* A part of `binder.c`: compiled code holds a call's random generators only while Python does not
 * run in that call. See `generators.py`.
 *
 * This is not written in Python, where a signal's handler could raise with a lock still held. */

object *PyObject_GetAttrString(object *, const char *), *PyObject_CallMethod(object *, const char *, const char *, ...);
int PyObject_SetAttrString(object *, const char *, object *);

typedef struct {
    object *locks, *spares; /* Lists, which only this call has. Null if it borrows nothing. */
    intptr_t held;
    bool are_lent;
} loans;

typedef struct {
    int is_there;
    double value;
} spare_normal;

static loans loans_of(object *given) {
    return (loans){PyObject_GetAttrString(given, "locks"), PyObject_GetAttrString(given, "spares")};
}

static void copy_spares(const loans *l, bool is_to_python) {
    for (intptr_t k = 0; k < PyList_Size(l->spares); k++) {
        object *pair = PyList_GetItem(l->spares, k), *generator = PyTuple_GetItem(pair, 0), *value;
        spare_normal *spare = PyLong_AsVoidPtr(PyTuple_GetItem(pair, 1));
        if (is_to_python) {
            value = spare->is_there ? PyFloat_FromDouble(spare->value) : NULL;
            PyObject_SetAttrString(generator, "gauss_next", value ? value : &_Py_NoneStruct);
        } else {
            value = PyObject_GetAttrString(generator, "gauss_next");
            spare->is_there = value && value != &_Py_NoneStruct;
            if (spare->is_there) spare->value = PyFloat_AsDouble(value);
        }
        Py_DecRef(value);
        PyErr_Clear();
    }
}

/* Keeps any exception that Python has raised. */
static void take_back(loans *l) {
    if (!l->locks) return;
    object *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (l->are_lent) copy_spares(l, true);
    l->are_lent = false;
    while (l->held) Py_DecRef(PyObject_CallMethod(PyList_GetItem(l->locks, --l->held), "release", NULL));
    PyErr_Restore(type, value, traceback);
}

/* False if a signal's handler has raised during the wait for a lock. */
static bool lend(loans *l) {
    if (!l->locks) return true;
    for (; l->held < PyList_Size(l->locks); l->held++) {
        object *acquired = PyObject_CallMethod(PyList_GetItem(l->locks, l->held), "acquire", NULL);
        if (!acquired) return take_back(l), false;
        Py_DecRef(acquired);
    }
    copy_spares(l, false);
    return l->are_lent = true;
}

/* For a call that must go on to a whole step, whatever has been raised. False if more is raised. */
static bool lend_again(loans *l) {
    object *type, *value, *traceback;
    bool is_quiet = true;
    for (PyErr_Fetch(&type, &value, &traceback); !lend(l); is_quiet = false) {
        Py_DecRef(type), Py_DecRef(value), Py_DecRef(traceback);
        PyErr_Fetch(&type, &value, &traceback);
    }
    PyErr_Restore(type, value, traceback);
    return is_quiet;
}

static void close_loans(loans *l) {
    if (!l->locks) return;
    take_back(l);
    Py_DecRef(l->locks), Py_DecRef(l->spares);
}
