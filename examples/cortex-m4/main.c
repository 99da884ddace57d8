/* Classifies three images that lie in flash, and prints how much memory that took. */
#include "fashion.h"

enum { IMAGES = 3, CLASSES = FASHION_SCORES_COUNT };

/* From start.S and board.ld. */
void print(const char *text);
extern const unsigned char images[IMAGES][FASHION_IMAGE_COUNT];
extern const char flash_start[], network_start[], network_end[], flash_end[];
extern const char ram_start[], stack_limit[], stack_top[];

static _Alignas(64) unsigned char workspace[FASHION_WORKSPACE_SIZE];
static float image[FASHION_IMAGE_COUNT];

static void print_number(const char *before, size_t number)
{
    char digits[12], *first = digits + sizeof digits;

    *--first = '\0';
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    print(before);
    print(first);
}

static size_t distance(const char *from, const char *to)
{
    return (uintptr_t)to - (uintptr_t)from;
}

/* The stack was all zeros at first. */
static size_t deepest_stack(void)
{
    const volatile char *at = stack_limit;

    while (*at == 0)
        at++;
    return distance((const char *)at, stack_top);
}

int main(void)
{
    for (int n = 0; n < IMAGES; n++) {
        float scores[CLASSES];
        size_t best = 0;

        for (int i = 0; i < FASHION_IMAGE_COUNT; i++)
            image[i] = (float)images[n][i] / 255;
        if (fashion_run(image, scores, workspace) != 0)
            return 1;
        for (size_t k = 1; k < CLASSES; k++)
            if (scores[k] > scores[best])
                best = k;
        print_number(n ? " " : "classes: ", best);
    }

    size_t stack = deepest_stack();
    print_number("\nflash: ", distance(flash_start, flash_end));
    print_number(" bytes; network ", distance(network_start, network_end));
    print_number(", test images ", sizeof images);
    print_number("\nRAM: ", distance(ram_start, stack_limit) + stack);
    print_number(" bytes; workspace ", sizeof workspace);
    print_number(", input ", sizeof image);
    print_number(", stack ", stack);
    print("\n");
    return 0;
}
