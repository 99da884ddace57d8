/* Kernels that write each element once from an expression: maps, copies, padding. */
#include "backend/cpu/generate.h"

#include "backend/cpu/transpose.h"
#include "support/integer.h"

enum { ELEMENTS_PER_TRIP = 4, MOST_SHORT_OPERATIONS = 16, FEWEST_UNROLLED_ELEMENTS = 256 };

int kernel_lanes(const Lowering *l, const Value *v, const Storage *to)
{
    int widest = (int)max_i64(l->plan.of[v->id].widest, dtype_size(v->dtype));
    int lanes = vector_lanes(l->target, widest);

    if (!l->plan.of[v->id].stored)
        lanes = vector_lanes(l->target, (int)max_i64(widest, sizeof(float)));
    return to->encoding.planes && lanes > 1 && joins_masks(l->target) ? (int)max_i64(lanes, 16)
                                                                      : lanes;
}

/* Walks the destination's inner axis, unless that is too short to fill vectors and another is
 * better. Planes can be written in no other way. */
static int axis_to_walk(const Kernel *k, const Value *v, const Storage *to)
{
    int source = k->lowering->plan.of[v->id].format.inner;

    if (k->row || to->encoding.planes || to->shape.rank == 0 || to->shape.dim[to->inner] > 4 ||
        v->shape.rank != to->shape.rank)
        return to->inner;
    source = source == to->inner ? last_long_axis(to->shape) : source;
    return to->shape.dim[source] > to->shape.dim[to->inner] ? source : to->inner;
}

/* Each step of a polynomial waits for the last, so x86 works faster on several vectors at once. */
static int lanes_along(const Kernel *k, const Value *v, const Storage *to, int axis)
{
    const Lowering *l = k->lowering;
    int lanes = kernel_lanes(l, v, to);

    if (l->plan.of[v->id].operations < POLYNOMIAL_OPERATIONS || k->target->isa != ISA_X86 ||
        l->plan.options->prefer_small || to->encoding.planes || !to->shape.rank)
        return lanes;

    int64_t vectors = to->shape.dim[axis] / lanes;
    int together = vectors >= 16 && l->plan.of[v->id].operations < 2 * POLYNOMIAL_OPERATIONS ? 4
                   : vectors >= 4                                                            ? 2
                                                                                             : 1;
    return (int)min_i64(together * lanes, MAX_LANES);
}

/* Whether a loop's own instructions would be much of the time. */
static bool is_short_on_scalars(const Kernel *k, const Value *v)
{
    const Plan *plan = &k->lowering->plan;

    return is_scalar_microcontroller(k->target) && !plan->options->prefer_small &&
           plan->of[v->id].operations <= MOST_SHORT_OPERATIONS &&
           shape_count(v->shape) >= FEWEST_UNROLLED_ELEMENTS;
}

static void copy_in_kernel(Kernel *k, const Value *v, const Storage *to)
{
    const ValuePlan *p = &k->lowering->plan.of[v->id];
    int axis = axis_to_walk(k, v, to), lanes = lanes_along(k, v, to, axis);
    /* A kernel that can fail stays on one thread. */
    double cycles = p->may_fail ? 0 : 2 + p->operations;

    if (transpose_in_kernel(k, v, to))
        return;
    kernel_parallelize_lines(k, to->shape, axis, lanes, cycles);
    if (!is_short_on_scalars(k, v)) {
        FOR_EACH_VECTOR (vector, k, to->shape, axis, lanes)
            evaluate_into(k, v, &vector.position, to);
        return;
    }
    /* With a whole byte a trip, each bit's place is a constant. */
    FOR_EACH_VECTOR (vector, k, to->shape, axis, to->encoding.planes ? 8 : ELEMENTS_PER_TRIP) {
        for (int i = 0; i < vector.position.lanes; i++) {
            Position element = lane_of(&vector.position, i);

            evaluate_into(k, v, &element, to);
        }
    }
}

void elements_in_kernel(Kernel *k, const Value *v, const Storage *to)
{
    kernel_set_root(k, v, to);
    if (k->anchor)
        reduce_in_kernel(k);
    else
        copy_in_kernel(k, v, to);
}

void generate_elements(Lowering *l, const Value *v, const Storage *to)
{
    Kernel k = kernel_begin(l, current_step(l)->kind);

    elements_in_kernel(&k, v, to);
    kernel_end(&k);
}

/* False unless v's elements lie in memory already, at even strides. */
static bool find_elements(const Plan *plan, const Value *v, Storage *found)
{
    const ValuePlan *p = &plan->of[v->id];
    Storage source;

    if (p->stored && p->storage) {
        *found = *p->storage;
        return !found->encoding.planes;
    }
    if (!is_rearrangement(v) || !find_elements(plan, v->arg[0], &source))
        return false;
    if (v->prim == PRIM_RESHAPE)
        return storage_reshape(&source, v->shape, found);
    *found = storage_view(&source, v->shape, v->nest->access);
    return true;
}

void generate_copy(Lowering *l, const Value *v, const Storage *to)
{
    Kernel k = kernel_begin(l, "copy");
    Storage from;

    if (counts_instructions(l->target) && is_fixed_storage(to) && shape_count(v->shape) &&
        find_elements(&l->plan, v, &from) && encoding_equal(&from.encoding, &to->encoding) &&
        shape_equal(from.shape, to->shape))
        move_elements(&k, to, &from, NULL);
    else
        copy_in_kernel(&k, v, to);
    kernel_end(&k);
}

void generate_concat(Lowering *l, const Value *v, const Storage *to, int skipped)
{
    Size start = fixed_size(0);

    for (int i = 0; i < v->arg_count; i++) {
        Size size = shape_size(&v->arg[i]->shape, v->axis);
        Storage part = storage_slice_sized(to, v->axis, start, size, 1);
        const ValuePlan *p = &l->plan.of[v->arg[i]->id];

        if (p->joins == v && p->place == i)
            current_step(l)->kernel = "in place";
        else if (v->arg[i]->prim == PRIM_CONCAT && !p->stored)
            generate_concat(l, v->arg[i], &part, -1);
        else if (size.max && i != skipped)
            generate_copy(l, v->arg[i], &part);
        start = size_add(start, size);
    }
}

static void fill(Kernel *k, const Storage *to, Node *element)
{
    int lanes = vector_lanes(k->target, dtype_size(to->encoding.dtype));

    if (counts_instructions(k->target) && is_fixed_storage(to)) {
        move_elements(k, to, NULL, element);
        return;
    }
    FOR_EACH_VECTOR (vector, k, to->shape, to->inner, lanes)
        store_elements(k, to, &vector.position, element);
}

/* Fills the slabs at both ends of each axis, each without the corners that earlier ones took. */
static void fill_border(Kernel *k, Storage rest, const Padding *padding, Node *element)
{
    for (int axis = 0; axis < rest.shape.rank; axis++) {
        int64_t before = padding->before[axis], after = padding->after[axis];
        Size end = size_offset(shape_size(&rest.shape, axis), -after);
        Storage front = storage_slice(&rest, axis, 0, before, 1);
        Storage back = storage_slice_sized(&rest, axis, end, fixed_size(after), 1);

        fill(k, &front, element);
        fill(k, &back, element);
        rest = storage_slice_sized(&rest, axis, fixed_size(before), size_offset(end, -before), 1);
    }
}

void generate_pad(Lowering *l, const Value *v, const Storage *to)
{
    const Padding *padding = v->padding;
    const Value *x = v->arg[0];
    Kernel k = kernel_begin(l, "pad");
    Node *element = evaluate(&k, v->arg[1], &(Position){.lanes = 1});
    Storage inside = *to;
    bool dense = shape_count(x->shape) > 0;

    for (int axis = 0; axis < v->shape.rank; axis++) {
        inside = storage_slice_sized(&inside, axis, fixed_size(padding->before[axis]),
                                     shape_size(&x->shape, axis), padding->between[axis] + 1);
        dense &= padding->between[axis] == 0;
    }
    if (dense)
        fill_border(&k, *to, padding, element);
    else
        fill(&k, to, element);
    kernel_end(&k);
    generate_copy(l, x, &inside);
}

/* The bits beyond the last channel stay zero. */
static void fill_plane_border(Kernel *k, const Storage *to, const Padding *padding, int plane,
                              bool set)
{
    Storage bytes = storage_plane_bytes(to, plane);
    int64_t ones = set ? to->shape.dim[to->inner] : 0, whole = ones / 8;
    int64_t starts[] = {0, whole, whole + (ones % 8 != 0), bytes.shape.dim[to->inner]};
    int64_t patterns[] = {UINT8_MAX, (1 << ones % 8) - 1, 0};

    for (int i = 0; i < COUNT_OF(patterns); i++)
        fill_border(k, storage_slice(&bytes, to->inner, starts[i], starts[i + 1] - starts[i], 1),
                    padding, literal(k, U8, (Scalar){.i = patterns[i]}));
}

void generate_halo(Lowering *l, const Storage *to, const Padding *padding, Scalar element)
{
    const Encoding *encoding = &to->encoding;
    Kernel k = kernel_begin(l, "halo");

    if (!encoding->planes)
        fill_border(&k, *to, padding, literal(&k, to->dtype, element));
    for (int plane = 0; plane < encoding->planes; plane++)
        fill_plane_border(&k, to, padding, plane,
                          encoding_holds(encoding, (double)element.i) &&
                              element.i > encoding->levels.min + plane * encoding->levels.step);
    kernel_end(&k);
}

void clear_partial_units(Lowering *l, const Storage *storage)
{
    Region *region = storage->region;

    if (storage->shape.rank && storage->shape.dim[storage->inner] % storage->encoding.unit != 0) {
        Storage whole = {.region = region,
                         .dtype = region->dtype,
                         .shape = SHAPE(region->count),
                         .encoding = plain_encoding(region->dtype),
                         .stride = {1}};
        Kernel k = kernel_begin(l, "clear");

        fill(&k, &whole, literal(&k, region->dtype, (Scalar){0}));
        kernel_end(&k);
    }
}

Storage *fresh_storage(Lowering *l, const Value *v, const Format *format)
{
    Storage *storage = workspace_storage(l, v, format);

    clear_partial_units(l, storage);
    return storage;
}

const Storage *stage_value(Lowering *l, const Value *v, const Format *format)
{
    const ValuePlan *p = &l->plan.of[v->id];
    Format wanted = *format, natural = p->format;

    if (is_const(v))
        natural.inner = wanted.inner;
    if ((p->stored || is_const(v)) && format_serves(&natural, &wanted))
        return storage_of(l, v, wanted.inner);
    if (wanted.inner < 0)
        wanted.inner = p->format.inner;

    Storage *copy = fresh_storage(l, v, &wanted);
    generate_copy(l, v, copy);
    return copy;
}

Storage stage_operand(Lowering *l, const Value *nest, int position)
{
    NestOperand operand = planned_operand(&l->plan, nest, position);
    Format format = operand_format(&l->plan, nest, position);
    Storage padded = storage_with_halo(stage_value(l, operand.value, &format), operand.padding);

    if (operand.padding)
        generate_halo(l, &padded, operand.padding, operand.fill);
    return padded;
}
