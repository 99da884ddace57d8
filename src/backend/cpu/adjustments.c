#include "backend/cpu/adjustments.h"

Adjustments keep_adjustments(Lowering *l, const Packing *packing)
{
    Adjustments kept = {.packing = packing};

    if (packing->adjustments)
        kept.table = constant_region(l, "adjustments", packing->adjustments);
    for (int i = 0; i < packing->border_count; i++)
        kept.classes[i] = constant_region(l, "classes", tensor_retain(packing->border[i].class_of));
    return kept;
}

Index find_adjustments(Kernel *k, const Adjustments *adjustments, const Index *at)
{
    Index class = index_const(0);
    int64_t class_size = adjustments->table ? adjustments->table->count : 0;

    for (int i = 0; i < adjustments->packing->border_count; i++) {
        const Border *b = &adjustments->packing->border[i];
        Index along = b->sliding == NO_AXIS ? index_const(0) : at[b->sliding];
        int64_t first = tensor_get_int(b->class_of, index_min(&along));
        int64_t last = tensor_get_int(b->class_of, index_max(&along));
        Index own = index_const(first);

        if (first != last)
            own = code_atom(k->lb, kernel_load(k, (Type){I32, 1}, adjustments->classes[i], along),
                            first, last);
        class = index_step(own, class, b->classes.count);
        class_size /= b->classes.count;
    }
    return index_scale(class, class_size);
}
