/* Buffers, memory accesses and control flow. */
#include "ir/loop_builder.h"
#include "support/integer.h"

#include <assert.h>

/* More than the epilogue of one element has. */
enum { NODES_SEARCHED = 400 };

LoopBuilder *code_begin(Program *program, const char *name, const char *comment)
{
    LoopBuilder *lb = NEW(LoopBuilder);

    lb->program = program;
    lb->function.level = program->level;
    lb->function.name = arena_format(&program->arena, "%s", name);
    lb->function.comment = comment ? arena_format(&program->arena, "%s", comment) : NULL;
    LIST_PUSH(lb->scopes, (BlockScope){0});
    return lb;
}

static Buffer *new_buffer(LoopBuilder *lb, Buffer buffer)
{
    assert(buffer.count >= 0);
    buffer.name = arena_format(&lb->program->arena, "%s", buffer.name);
    return arena_copy(&lb->program->arena, &buffer, 1, sizeof buffer);
}

Buffer *code_parameter(LoopBuilder *lb, const char *name, DType dtype, int64_t count)
{
    int id = lb->function.parameters.count;
    Buffer *buffer = new_buffer(lb, (Buffer){BUFFER_PARAMETER, id, name, dtype, .count = count});

    LIST_PUSH(lb->function.parameters, buffer);
    return buffer;
}

Buffer *code_local(LoopBuilder *lb, const char *name, DType dtype, int64_t count)
{
    int id = lb->function.locals.count;
    Buffer *buffer = new_buffer(lb, (Buffer){BUFFER_LOCAL, id, name, dtype, .count = count});

    LIST_PUSH(lb->function.locals, buffer);
    return buffer;
}

static BlockScope *innermost(const LoopBuilder *lb)
{
    return &lb->scopes.at[lb->scopes.count - 1];
}

static inline bool is_open(const LoopBuilder *lb, const Node *owner)
{
    for (int depth = 0; depth < lb->scopes.count; depth++)
        if (lb->scopes.at[depth].owner == owner)
            return true;
    return false;
}

static inline bool in_scope(const LoopBuilder *lb, const Node *node)
{
    return node->id < lb->nodes.count && lb->nodes.at[node->id] == node &&
           is_open(lb, node->parent);
}

static inline bool atom_in_scope(const LoopBuilder *lb, const Atom *atom)
{
    const Node *source = atom->id < lb->atoms.count ? lb->atoms.at[atom->id] : NULL;

    return source && source->atom == atom &&
           is_open(lb, source->kind == NODE_FOR ? source : source->parent);
}

Node *append_node(LoopBuilder *lb, Node node)
{
    for (int i = 0; i < COUNT_OF(node.arg); i++)
        assert(!node.arg[i] || in_scope(lb, node.arg[i]));
    assert(node.type.dtype != F16);
    node.id = lb->nodes.count;
    node.parent = innermost(lb)->owner;
    LIST_PUSH(lb->nodes, arena_copy(&lb->function.arena, &node, 1, sizeof node));
    return lb->nodes.at[node.id];
}

Node *define_atom(LoopBuilder *lb, Node node, int64_t min, int64_t max)
{
    node.atom =
        arena_copy(&lb->function.arena, &(Atom){lb->atoms.count, min, max}, 1, sizeof(Atom));
    LIST_PUSH(lb->atoms, append_node(lb, node));
    return lb->atoms.at[node.atom->id];
}

const Address *keep_address(LoopBuilder *lb, Buffer *buffer, const Index *index)
{
    for (int i = 0; i < index->term_count; i++)
        assert(atom_in_scope(lb, index->term[i].atom));
    return arena_copy(&lb->function.arena, &(Address){buffer, *index}, 1, sizeof(Address));
}

static inline bool in_bounds(const Buffer *buffer, const Index *index, int64_t bytes)
{
    return index_min(index) >= 0 &&
           bytes <= (buffer->count - index_max(index)) * dtype_size(buffer->dtype);
}

static void mark_written(Buffer *buffer)
{
    assert(buffer->kind != BUFFER_CONSTANT);
    buffer->written = true;
}

void code_keep_order(LoopBuilder *lb, int reach)
{
    lb->reach = reach;
}

void code_fence(LoopBuilder *lb, Node *const *variables, int count)
{
    if (lb->reach)
        code_fence_always(lb, variables, count);
}

void code_fence_always(LoopBuilder *lb, Node *const *variables, int count)
{
    Node fence = {.kind = NODE_FENCE};
    int used = 0;

    for (int i = 0; i < count; i++) {
        Type type = variables[i]->type;

        if (used == COUNT_OF(fence.arg)) {
            code_fence_always(lb, variables + i, count - i);
            break;
        }
        /* Only those can be named to every compiler in the same way. */
        if ((dtype_is_integer(type.dtype) && type.lanes == 1 && type_bytes(type) <= 4) ||
            (type.lanes > 1 && type_bytes(type) % 16 == 0 && dtype_size(type.dtype) <= 4))
            fence.arg[used++] = code_get(lb, variables[i]);
    }
    append_node(lb, fence);
}

/* Compilers cannot share such loads, as they no longer know what the pointers point into. */
static Node *earlier_load(const LoopBuilder *lb, Type type, const Buffer *buffer,
                          const Index *index)
{
    for (int id = lb->nodes.count - 1; id >= 0 && id >= lb->nodes.count - NODES_SEARCHED; id--) {
        Node *node = lb->nodes.at[id];

        if (node->parent != innermost(lb)->owner || node->kind == NODE_FENCE ||
            node->kind == NODE_CALL ||
            (node->kind == NODE_STORE && node->address->buffer == buffer))
            break;
        if (node->kind == NODE_LOAD && node->address->buffer == buffer &&
            type_equal(node->type, type) && index_equal(&node->address->index, index))
            return node;
    }
    return NULL;
}

Node *code_load(LoopBuilder *lb, Type type, Buffer *buffer, Index index)
{
    Node *earlier = lb->reach ? earlier_load(lb, type, buffer, &index) : NULL;

    assert(type.lanes > 0 && in_bounds(buffer, &index, type_bytes(type)));
    if (earlier)
        return earlier;
    return append_node(
        lb, (Node){NODE_LOAD, .type = type, .address = keep_address(lb, buffer, &index)});
}

void code_store(LoopBuilder *lb, Buffer *buffer, Index index, Node *value)
{
    assert(in_bounds(buffer, &index, type_bytes(value->type)));
    mark_written(buffer);
    append_node(lb,
                (Node){NODE_STORE, .arg = {value}, .address = keep_address(lb, buffer, &index)});
}

void code_prefetch(LoopBuilder *lb, Buffer *buffer, Index index)
{
    append_node(lb, (Node){NODE_PREFETCH, .address = keep_address(lb, buffer, &index)});
}

Node *code_variable(LoopBuilder *lb, Node *initial)
{
    return append_node(lb, (Node){NODE_VARIABLE, .type = initial->type, .arg = {initial}});
}

Node *code_accumulator(LoopBuilder *lb, Type type)
{
    return code_variable(lb, code_number(lb, type, 0));
}

Node *code_get(LoopBuilder *lb, Node *variable)
{
    assert(variable->kind == NODE_VARIABLE);
    return append_node(lb, (Node){NODE_GET, .type = variable->type, .arg = {variable}});
}

void code_set(LoopBuilder *lb, Node *variable, Node *value)
{
    if (value->type.lanes == 1)
        value = code_repeat(lb, value, variable->type.lanes);
    assert(variable->kind == NODE_VARIABLE && type_equal(variable->type, value->type));
    append_node(lb, (Node){NODE_SET, .arg = {variable, value}});
}

void code_update(LoopBuilder *lb, ScalarOp op, Node *variable, Node *operand)
{
    code_set(lb, variable, code_binary(lb, op, code_get(lb, variable), operand));
}

static void open_scope(LoopBuilder *lb, Node *owner)
{
    LIST_PUSH(lb->scopes, (BlockScope){owner, lb->known.count});
}

Index code_for(LoopBuilder *lb, int64_t count)
{
    assert(count > 0);
    if (count == 1) {
        open_scope(lb, innermost(lb)->owner);
        return index_const(0);
    }

    Node *loop = define_atom(lb, (Node){.kind = NODE_FOR}, 0, count - 1);
    open_scope(lb, loop);
    return index_of(loop->atom);
}

Index code_for_count(LoopBuilder *lb, Node *count, int64_t max)
{
    assert(max > 0 && type_equal(count->type, (Type){I32, 1}));
    if (max == 1) {
        code_if(lb, code_binary(lb, OP_LT, code_number(lb, count->type, 0), count));
        return index_const(0);
    }

    Node *loop = define_atom(lb, (Node){NODE_FOR, .arg = {count}}, 0, max - 1);
    open_scope(lb, loop);
    return index_of(loop->atom);
}

Index code_part(LoopBuilder *lb, int parts)
{
    assert(parts > 0 && !lb->function.parts && lb->scopes.count == 1);
    if (parts == 1)
        return index_const(0);
    assert(lb->program->threads > 1);
    lb->function.parts = parts;
    return index_of(define_atom(lb, (Node){.kind = NODE_PART}, 0, parts - 1)->atom);
}

void code_if(LoopBuilder *lb, Node *condition)
{
    assert(type_equal(condition->type, (Type){BOOL, 1}));
    open_scope(lb, append_node(lb, (Node){NODE_IF, .arg = {condition}}));
}

void code_close(LoopBuilder *lb)
{
    assert(lb->scopes.count > 1);

    BlockScope closed = lb->scopes.at[--lb->scopes.count];
    if (closed.owner != innermost(lb)->owner)
        lb->known.count = closed.known_count;
}

int code_depth(const LoopBuilder *lb)
{
    return lb->scopes.count - 1;
}

void code_close_to(LoopBuilder *lb, int depth)
{
    while (code_depth(lb) > depth)
        code_close(lb);
}

Strip code_strips(const LoopBuilder *lb, int64_t extent, int size)
{
    return (Strip){.size = size, .extent = extent, .depth = code_depth(lb)};
}

Strip code_counted_strips(const LoopBuilder *lb, Node *count, int64_t max, int64_t unit, int size)
{
    return (Strip){
        .size = size, .extent = max, .depth = code_depth(lb), .count = count, .unit = unit};
}

/* The next power of two down. Each size is more code, so long strips end with 4 and then 1. */
static int shorter_strip(const Strip *strip)
{
    int size = 1;

    if (strip->is_exact)
        return strip->size - 1;
    while (2 * size < strip->size)
        size *= 2;
    return size == 2 && strip->covered > 6 && strip->unit % 2 ? 1 : size;
}

/* Here `covered` is the size of the first strips. */
static bool next_counted_strip(LoopBuilder *lb, Strip *strip)
{
    int64_t most = strip->extent;

    if (strip->done) {
        if (strip->unit % strip->size == 0)
            return false;
        most = strip->size - 1;
        strip->unit = gcd_i64(strip->unit, strip->size);
        strip->size = shorter_strip(strip);
    } else {
        strip->size = (int)(strip->covered = min_i64(strip->size, most));
    }

    Node *before = strip->done;
    Node *left = before ? code_binary(lb, OP_SUB, strip->count, before) : strip->count;
    Node *trips =
        code_cast(lb, code_with_number(lb, OP_DIV, code_cast(lb, left, U32), strip->size), I32);
    Node *length = code_with_number(lb, OP_MUL, trips, strip->size);

    strip->done = before ? code_binary(lb, OP_ADD, before, length) : length;
    strip->first = index_scale(code_for_count(lb, trips, most / strip->size), strip->size);
    if (before)
        strip->first =
            code_atom(lb, code_binary(lb, OP_ADD, before, code_index_value(lb, I32, strip->first)),
                      0, strip->extent - strip->size);
    return true;
}

bool code_next_strip(LoopBuilder *lb, Strip *strip)
{
    int64_t left = strip->extent - strip->covered;

    code_close_to(lb, strip->depth);
    if (strip->count)
        return next_counted_strip(lb, strip);
    if (left <= 0)
        return false;
    if (left < strip->size)
        strip->size = (int)left;
    strip->first =
        index_step(index_const(strip->covered), code_for(lb, left / strip->size), strip->size);
    strip->covered += left - left % strip->size;
    return true;
}

void code_call(LoopBuilder *lb, const Function *callee, const Address *pointers)
{
    int count = callee->parameters.count;
    Address *copies = ARENA_ARRAY(&lb->function.arena, Address, count);

    for (int i = 0; i < count; i++) {
        const Buffer *parameter = callee->parameters.at[i];

        assert(in_bounds(pointers[i].buffer, &pointers[i].index,
                         parameter->count * dtype_size(parameter->dtype)));
        if (parameter->written)
            mark_written(pointers[i].buffer);
        copies[i] = pointers[i];
    }
    lb->function.may_fail |= callee->may_fail;
    append_node(lb, (Node){NODE_CALL, .callee = callee, .pointers = copies});
}

void code_fail(LoopBuilder *lb)
{
    lb->function.may_fail = true;
    append_node(lb, (Node){.kind = NODE_FAIL});
}

void code_probe(LoopBuilder *lb, int64_t number)
{
    append_node(lb, (Node){NODE_PROBE, .constant.i = number});
}
