// A pickle is a sequence of opcodes for a stack machine. Their names are those of Python's
// pickletools. A mark opens a group of values on the stack, which a later opcode takes together.
#include "read/container/pytorch/pickle.h"

#include "base/bytes.h"
#include "base/text.h"
#include "read/container/reader.h"

#include <string.h>

typedef enum {
    UNKNOWN,
    IGNORE,
    STOP,
    MARK,
    POP,
    POP_MARK,
    DUP,
    GET,
    PUT,
    MEMOIZE,
    OTHER,
    OTHER_BYTES,
    LIST,
    LIST_FROM_MARK,
    APPEND,
    APPENDS,
    BUILD,
    UNSIGNED,
    SIGNED,
    LONG,
    TEXT,
    GLOBAL,
    STACK_GLOBAL,
    TUPLE,
    TUPLE_FROM_MARK,
    EMPTY_DICT,
    SETITEM,
    SETITEMS,
    CALL,
    PERSISTENT,
} operation;

// `width` is that of the number that follows the opcode, and `pop_count` is how many values it
// pops.
static const struct {
    uint8_t operation, width, pop_count;
} opcodes[256] = {
    [0x80] = {IGNORE, 1, 0},         // PROTO
    [0x95] = {IGNORE, 8, 0},         // FRAME
    ['.'] = {STOP, 0, 1},            // STOP
    ['('] = {MARK, 0, 0},            // MARK
    ['0'] = {POP, 0, 1},             // POP
    ['a'] = {APPEND, 0, 1},          // APPEND
    ['b'] = {BUILD, 0, 1},           // BUILD
    ['1'] = {POP_MARK, 0, 0},        // POP_MARK
    ['e'] = {APPENDS, 0, 0},         // APPENDS
    [0x90] = {APPENDS, 0, 0},        // ADDITEMS
    ['2'] = {DUP, 0, 0},             // DUP
    ['h'] = {GET, 1, 0},             // BINGET
    ['j'] = {GET, 4, 0},             // LONG_BINGET
    ['q'] = {PUT, 1, 0},             // BINPUT
    ['r'] = {PUT, 4, 0},             // LONG_BINPUT
    [0x94] = {MEMOIZE, 0, 0},        // MEMOIZE
    ['N'] = {OTHER, 0, 0},           // NONE
    [0x88] = {OTHER, 0, 0},          // NEWTRUE
    [0x89] = {OTHER, 0, 0},          // NEWFALSE
    ['G'] = {OTHER, 8, 0},           // BINFLOAT
    [']'] = {LIST, 0, 0},            // EMPTY_LIST
    [0x8F] = {LIST, 0, 0},           // EMPTY_SET
    [0x82] = {OTHER, 1, 0},          // EXT1
    [0x83] = {OTHER, 2, 0},          // EXT2
    [0x84] = {OTHER, 4, 0},          // EXT4
    ['C'] = {OTHER_BYTES, 1, 0},     // SHORT_BINBYTES
    ['B'] = {OTHER_BYTES, 4, 0},     // BINBYTES
    [0x8E] = {OTHER_BYTES, 8, 0},    // BINBYTES8
    [0x96] = {OTHER_BYTES, 8, 0},    // BYTEARRAY8
    ['l'] = {LIST_FROM_MARK, 0, 0},  // LIST
    [0x91] = {LIST_FROM_MARK, 0, 0}, // FROZENSET
    ['K'] = {UNSIGNED, 1, 0},        // BININT1
    ['M'] = {UNSIGNED, 2, 0},        // BININT2
    ['J'] = {SIGNED, 4, 0},          // BININT
    [0x8A] = {LONG, 1, 0},           // LONG1
    [0x8B] = {LONG, 4, 0},           // LONG4
    [0x8C] = {TEXT, 1, 0},           // SHORT_BINUNICODE
    ['X'] = {TEXT, 4, 0},            // BINUNICODE
    [0x8D] = {TEXT, 8, 0},           // BINUNICODE8
    ['U'] = {TEXT, 1, 0},            // SHORT_BINSTRING
    ['T'] = {TEXT, 4, 0},            // BINSTRING
    ['c'] = {GLOBAL, 0, 0},          // GLOBAL
    [0x93] = {STACK_GLOBAL, 0, 2},   // STACK_GLOBAL
    [')'] = {TUPLE, 0, 0},           // EMPTY_TUPLE
    [0x85] = {TUPLE, 0, 1},          // TUPLE1
    [0x86] = {TUPLE, 0, 2},          // TUPLE2
    [0x87] = {TUPLE, 0, 3},          // TUPLE3
    ['t'] = {TUPLE_FROM_MARK, 0, 0}, // TUPLE
    ['}'] = {EMPTY_DICT, 0, 0},      // EMPTY_DICT
    ['s'] = {SETITEM, 0, 2},         // SETITEM
    ['u'] = {SETITEMS, 0, 0},        // SETITEMS
    ['R'] = {CALL, 0, 2},            // REDUCE
    [0x81] = {CALL, 0, 2},           // NEWOBJ
    [0x92] = {CALL, 0, 3},           // NEWOBJ_EX
    ['Q'] = {PERSISTENT, 0, 1},      // BINPERSID
};

enum {
    LONGEST_GLOBAL_PART = 256 // longer than any module or name that is recognised
};

typedef struct {
    tg_arena *arena;
    const char *path;
    tg_cursor in;
    TG_LIST(tg_pickled *) stack, memo;
    size_t marks[TG_MAX_PICKLE_DEPTH]; // heights of the stack
    size_t depth;
    uint64_t pushed;
    uint32_t value_count;
    tg_pickled *other; // stands for every value whose contents don't matter
    const tg_pickled *result;
} machine;

// Values that have left the stack. They stay where they were until the next push.
typedef struct {
    tg_pickled **items;
    size_t count;
} popped;

static bool fail_broken(const machine *m, const char *what, tg_error *err) {
    return tg_fail(err, TG_ERROR_MALFORMED, "%s: its pickle %s; " TG_DAMAGED, m->path, what);
}

static bool push(machine *m, tg_pickled *value, tg_error *err) {
    if (!tg_check_limit(m->path, "pickled values", ++m->pushed, TG_MAX_PICKLE_VALUES, err))
        return false;
    tg_pickled **slot = TG_PUSH(m->arena, &m->stack, err);
    if (slot)
        *slot = value;
    return slot != NULL;
}

static tg_pickled *new_value(machine *m, tg_pickled value, tg_error *err) {
    tg_pickled *copy = TG_NEW(m->arena, tg_pickled, 1, err);
    value.id = m->value_count++;
    if (copy)
        *copy = value;
    return copy;
}

static bool push_new(machine *m, tg_pickled value, tg_error *err) {
    tg_pickled *copy = new_value(m, value, err);
    return copy && push(m, copy, err);
}

// How many values are above the latest mark.
static size_t count_above_mark(const machine *m) {
    return m->stack.count - (m->depth > 0 ? m->marks[m->depth - 1] : 0);
}

static tg_pickled *top(const machine *m, tg_error *err) {
    if (count_above_mark(m) > 0)
        return m->stack.items[m->stack.count - 1];
    fail_broken(m, "uses a value that is not there", err);
    return NULL;
}

static bool pop_operands(machine *m, operation action, size_t count, popped *values,
                         tg_error *err) {
    bool to_mark = action == POP_MARK || action == LIST_FROM_MARK || action == APPENDS ||
                   action == TUPLE_FROM_MARK || action == SETITEMS;
    if (to_mark ? m->depth == 0 : count > count_above_mark(m))
        return fail_broken(m, "uses a value that is not there", err);
    values->count = to_mark ? count_above_mark(m) : count;
    m->depth -= to_mark;
    m->stack.count -= values->count;
    values->items = values->count > 0 ? &m->stack.items[m->stack.count] : NULL;
    return true;
}

static bool open_mark(machine *m, tg_error *err) {
    if (!tg_check_limit(m->path, "levels of nesting in the pickle", m->depth + 1,
                        TG_MAX_PICKLE_DEPTH, err))
        return false;
    m->marks[m->depth++] = m->stack.count;
    return true;
}

static bool memo_put(machine *m, uint64_t position, tg_error *err) {
    tg_pickled *value = top(m, err);
    if (!value ||
        !tg_check_limit(m->path, "pickled values", position + 1, TG_MAX_PICKLE_VALUES, err))
        return false;
    while (m->memo.count <= position)
        if (!TG_PUSH(m->arena, &m->memo, err))
            return false;
    m->memo.items[position] = value;
    return true;
}

static bool memo_get(machine *m, uint64_t position, tg_error *err) {
    if (position >= m->memo.count || !m->memo.items[position])
        return fail_broken(m, "refers to a value that it never defined", err);
    return push(m, m->memo.items[position], err);
}

static bool push_integer(machine *m, int64_t integer, tg_error *err) {
    return push_new(m, (tg_pickled){.kind = TG_PICKLED_INTEGER, .integer = integer}, err);
}

// The operations below that take bytes leave an overrun for the main loop to report.

static bool push_long(machine *m, uint64_t size, tg_error *err) {
    const uint8_t *bytes = tg_cursor_take(&m->in, size);
    if (!bytes || size > sizeof(int64_t))
        return push(m, m->other, err);
    return push_integer(m, tg_load_le_signed(bytes, (size_t)size), err);
}

static bool push_text(machine *m, uint64_t size, tg_error *err) {
    const char *bytes = (const char *)tg_cursor_take(&m->in, size);
    if (!bytes || memchr(bytes, '\0', (size_t)size))
        return push(m, m->other, err);
    const char *text = tg_arena_text(m->arena, bytes, (size_t)size, err);
    return text && push_new(m, (tg_pickled){.kind = TG_PICKLED_TEXT, .text = text}, err);
}

typedef struct {
    const char *text;
    size_t length;
} text_slice;

static bool push_global(machine *m, text_slice module, text_slice name, tg_error *err) {
    if (module.length > LONGEST_GLOBAL_PART || name.length > LONGEST_GLOBAL_PART)
        return push(m, m->other, err);
    const char *text = tg_arena_format(m->arena, err, "%.*s.%.*s", (int)module.length, module.text,
                                       (int)name.length, name.text);
    return text && push_new(m, (tg_pickled){.kind = TG_PICKLED_GLOBAL, .text = text}, err);
}

static text_slice take_line(tg_cursor *in) {
    const uint8_t *end = memchr(in->next, '\n', in->left);
    size_t length = end ? (size_t)(end - in->next) : in->left;
    const char *text = (const char *)tg_cursor_take(in, length + 1);
    return text ? (text_slice){text, length} : (text_slice){"", 0};
}

static text_slice text_of(const tg_pickled *value) {
    const char *text = value->kind == TG_PICKLED_TEXT ? value->text : "";
    return (text_slice){text, tg_length_within(text, LONGEST_GLOBAL_PART + 1)};
}

static bool push_sequence(machine *m, tg_pickled_kind kind, popped values, tg_error *err) {
    tg_pickled **items = TG_NEW(m->arena, tg_pickled *, values.count, err);
    if (!items)
        return false;
    for (size_t i = 0; i < values.count; i++)
        items[i] = values.items[i];
    return push_new(m, (tg_pickled){.kind = kind, .items = {items, values.count, values.count}},
                    err);
}

static bool add_items(machine *m, tg_pickled *target, popped values, tg_error *err) {
    for (size_t i = 0; i < values.count; i++) {
        tg_pickled **slot = TG_PUSH(m->arena, &target->items, err);
        if (!slot)
            return false;
        *slot = values.items[i];
    }
    return true;
}

static bool set_items(machine *m, popped values, tg_error *err) {
    tg_pickled *target = top(m, err);
    if (!target)
        return false;
    if (target->kind != TG_PICKLED_OBJECT || values.count % 2 != 0)
        return fail_broken(m, "builds a malformed dictionary", err);
    return add_items(m, target, values, err);
}

// Appends to a list or a set, or to an object that acts as one, or sets an object's attributes.
static bool extend(machine *m, operation action, popped values, tg_error *err) {
    tg_pickled *target = top(m, err);
    if (!target)
        return false;
    if (target->kind == TG_PICKLED_LIST)
        return add_items(m, target, values, err);
    if (target->kind != TG_PICKLED_OBJECT)
        return true;
    tg_pickled **list = action == BUILD ? &target->state : &target->appended;
    if (!*list)
        *list = new_value(m, (tg_pickled){.kind = TG_PICKLED_LIST}, err);
    return *list && add_items(m, *list, values, err);
}

// The operations that pop as many values as the table of opcodes says.
static bool combine(machine *m, operation action, popped values, tg_error *err) {
    tg_pickled **items = values.items;
    if (action == STOP && values.count == 1) {
        m->result = items[0];
        return true;
    }
    if (action == PERSISTENT && values.count == 1)
        return push_new(m, (tg_pickled){.kind = TG_PICKLED_PERSISTENT, .arguments = items[0]}, err);
    if (action == STACK_GLOBAL && values.count == 2)
        return push_global(m, text_of(items[0]), text_of(items[1]), err);
    if (action == CALL && values.count >= 2)
        return push_new(
            m, (tg_pickled){.kind = TG_PICKLED_OBJECT, .callee = items[0], .arguments = items[1]},
            err);
    return fail_broken(m, "has an opcode that is not in protocols 2 to 5", err);
}

static bool execute(machine *m, operation action, uint64_t number, popped values, tg_error *err) {
    switch (action) {
    case IGNORE:
    case POP:
    case POP_MARK:
        return true;
    case MARK:
        return open_mark(m, err);
    case DUP:
        return top(m, err) && push(m, top(m, err), err);
    case GET:
        return memo_get(m, number, err);
    case PUT:
        return memo_put(m, number, err);
    case MEMOIZE:
        return memo_put(m, m->memo.count, err);
    case OTHER_BYTES:
        tg_cursor_take(&m->in, number);
        return push(m, m->other, err);
    case OTHER:
        return push(m, m->other, err);
    case UNSIGNED:
        return push_integer(m, (int64_t)number, err);
    case SIGNED:
        return push_integer(m, (int32_t)number, err);
    case LONG:
        return push_long(m, number, err);
    case TEXT:
        return push_text(m, number, err);
    case GLOBAL: {
        text_slice module = take_line(&m->in);
        return push_global(m, module, take_line(&m->in), err);
    }
    case TUPLE:
    case TUPLE_FROM_MARK:
        return push_sequence(m, TG_PICKLED_TUPLE, values, err);
    case LIST:
    case LIST_FROM_MARK:
        return push_sequence(m, TG_PICKLED_LIST, values, err);
    case APPEND:
    case APPENDS:
    case BUILD:
        return extend(m, action, values, err);
    case EMPTY_DICT:
        return push_new(m, (tg_pickled){.kind = TG_PICKLED_OBJECT}, err);
    case SETITEM:
    case SETITEMS:
        return set_items(m, values, err);
    default:
        return combine(m, action, values, err);
    }
}

// Refuses INT, LONG and PUT, the text opcodes that only protocols 0 and 1 use.
static bool check_protocol(const machine *m, uint8_t code, tg_error *err) {
    return code == 0 || !strchr("ILp", code) ||
           tg_fail(err, TG_ERROR_UNSUPPORTED,
                   "%s: it was saved with pickle protocol 0 or 1; save it again without "
                   "pickle_protocol, or use the model's safetensors release",
                   m->path);
}

bool tg_pickle_parse(tg_arena *arena, const uint8_t *bytes, size_t size, const char *path,
                     tg_pickle *pickle, tg_error *err) {
    machine m = {.arena = arena, .path = path, .in = {.next = bytes, .left = size}};
    m.other = new_value(&m, (tg_pickled){.kind = TG_PICKLED_OTHER}, err);
    for (bool ok = m.other != NULL; ok && !m.result;) {
        uint8_t code = (uint8_t)tg_cursor_le(&m.in, 1);
        operation action = opcodes[code].operation;
        uint64_t number = tg_cursor_le(&m.in, opcodes[code].width);
        popped values;
        ok = (!m.in.overrun || fail_broken(&m, "ends early", err)) &&
             check_protocol(&m, code, err) &&
             pop_operands(&m, action, opcodes[code].pop_count, &values, err) &&
             execute(&m, action, number, values, err);
    }
    *pickle = (tg_pickle){m.result, m.value_count};
    return m.result != NULL;
}
