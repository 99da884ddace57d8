/* Calls the compiled network on Fashion-MNIST images, and draws each with its class:
 *
 *     nnc model.json --name=fashion -o fashion.o
 *     cc classify.c fashion.o -lm -o classify
 *     zcat t10k-images-idx3-ubyte.gz | ./classify
 */
#include "fashion.h"

#include <stdio.h>

enum { IDX_HEADER_BYTES = 16, SIDE = 28, CLASSES = 10, SHOWN = 3 };

static const char *const class_names[CLASSES] = {"T-shirt", "trousers",  "pullover", "dress",
                                                 "coat",    "sandal",    "shirt",    "sneaker",
                                                 "bag",     "ankle boot"};

/* The caller owns all the memory that the network uses. */
static _Alignas(64) unsigned char workspace[FASHION_WORKSPACE_SIZE];

/* Returns -1 if the network fails. */
static int classify(const unsigned char *pixels)
{
    float image[SIDE * SIDE], scores[CLASSES];
    int best = 0;

    for (int i = 0; i < SIDE * SIDE; i++)
        image[i] = (float)pixels[i] / 255;
    if (fashion_run(image, scores, workspace) != 0)
        return -1;
    for (int k = 1; k < CLASSES; k++)
        if (scores[k] > scores[best])
            best = k;
    return best;
}

/* A character is about twice as high as it is wide, so it stands for two pixels. */
static void draw_row(const unsigned char *pixels)
{
    static const char shades[] = " .:-=+#@";

    for (int x = 0; x < SIDE; x++)
        (void)putchar(shades[(pixels[x] + pixels[SIDE + x]) / 64]);
}

int main(void)
{
    unsigned char header[IDX_HEADER_BYTES], images[SHOWN][SIDE * SIDE];

    if (fread(header, sizeof header, 1, stdin) != 1 ||
        fread(images, sizeof images, 1, stdin) != 1) {
        (void)fputs("classify: standard input must be an unzipped IDX file of images\n", stderr);
        return 1;
    }
    for (int y = 0; y < SIDE; y += 2) {
        for (int i = 0; i < SHOWN; i++)
            draw_row(&images[i][y * SIDE]);
        (void)putchar('\n');
    }
    for (int i = 0; i < SHOWN; i++) {
        int best = classify(images[i]);

        if (best < 0)
            return 1;
        printf("%9s%-19s", "", class_names[best]);
    }
    (void)putchar('\n');
    return 0;
}
