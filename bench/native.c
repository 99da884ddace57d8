/* What the benchmark must not leave to Python: the timing loop, and loops that find this
 * processor's limits. It is built for the host when the benchmark starts. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#if defined __AVX2__
#include <immintrin.h>
#elif defined __aarch64__
#include <arm_neon.h>
#endif

#if defined __AVX512F__
enum { VECTOR_BYTES = 64 };
#elif defined __AVX2__
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

/* Enough independent sums to hide any latency, and few enough for 16 registers. */
enum { CHAINS = 12, STEPS = 1 << 14 };

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Words __attribute__((vector_size(VECTOR_BYTES)));

/* Makes the compiler forget a register's value, so that it can neither hoist nor drop the work. */
#ifdef __x86_64__
#define OPAQUE(x) __asm__ volatile("" : "+v"(x))
#else
#define OPAQUE(x) __asm__ volatile("" : "+w"(x))
#endif

static double now(void)
{
    struct timespec time;

    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Every runtime's entry takes at most eight words, and the calling conventions of x86-64 and
 * AArch64 let a function ignore the words that it does not take. */
typedef void (*Entry)(size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t);

double seconds_per_call(Entry entry, const size_t *a, int64_t calls)
{
    double start = now();

    for (int64_t i = 0; i < calls; i++)
        entry(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    return (now() - start) / (double)calls;
}

static inline Floats float_step(Floats sum, Floats a, Floats b)
{
    return sum + a * b;
}

#if defined __AVX512VNNI__
enum { INT8_PRODUCTS = VECTOR_BYTES };
#define int8_step(sum, a, b) (Words) _mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(b))
#elif defined __AVX512BW__
enum { INT8_PRODUCTS = VECTOR_BYTES / 2 };
#define int8_step(sum, a, b) ((sum) + (Words)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#elif defined __AVXVNNI__
enum { INT8_PRODUCTS = VECTOR_BYTES };
#define int8_step(sum, a, b)                                                                       \
    (Words) _mm256_dpbusd_avx_epi32((__m256i)(sum), (__m256i)(a), (__m256i)(b))
#elif defined __AVX2__
/* The instruction for 8-bit pairs saturates, so exact sums go through 16 bits. */
enum { INT8_PRODUCTS = VECTOR_BYTES / 2 };
#define int8_step(sum, a, b) ((sum) + (Words)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#elif defined __ARM_FEATURE_DOTPROD
enum { INT8_PRODUCTS = VECTOR_BYTES };
#define int8_step(sum, a, b) (Words) vdotq_s32((int32x4_t)(sum), (int8x16_t)(a), (int8x16_t)(b))
#else
enum { INT8_PRODUCTS = VECTOR_BYTES / 4 };
#define int8_step(sum, a, b) ((sum) + (a) * (b))
#endif

/* Exclusive or, count and add. */
#if defined __AVX512VPOPCNTDQ__
typedef Words Bits;
#define OPAQUE_BITS OPAQUE
#define binary_step(sum, a, b) ((sum) + (Words)_mm512_popcnt_epi32((__m512i)((a) ^ (b))))
#elif defined __aarch64__
typedef uint8x16_t Bits;
#define OPAQUE_BITS OPAQUE
#define binary_step(sum, a, b) ((sum) + vcntq_u8((a) ^ (b)))
#else
typedef uint64_t Bits;
#define OPAQUE_BITS(x) __asm__ volatile("" : "+r"(x))
#define binary_step(sum, a, b) ((sum) + (uint64_t)__builtin_popcountll((a) ^ (b)))
#endif

/* Defines a function that returns multiply-adds a second. */
#define DEFINE_PEAK(name, Type, opaque, step, products)                                            \
    double name(void)                                                                              \
    {                                                                                              \
        Type sums[CHAINS] = {0}, a = sums[0], b = sums[0];                                         \
        double start = now();                                                                      \
                                                                                                   \
        opaque(b);                                                                                 \
        for (int i = 0; i < STEPS; i++) {                                                          \
            _Pragma("GCC unroll 16") for (int k = 0; k < CHAINS; k++)                              \
            {                                                                                      \
                opaque(a);                                                                         \
                sums[k] = step(sums[k], a, b);                                                     \
            }                                                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 16") for (int k = 0; k < CHAINS; k++) opaque(sums[k]);                 \
        return (double)STEPS * CHAINS * (products) / (now() - start);                              \
    }

DEFINE_PEAK(float_peak, Floats, OPAQUE, float_step, VECTOR_BYTES / 4.0)
DEFINE_PEAK(int8_peak, Words, OPAQUE, int8_step, INT8_PRODUCTS)
DEFINE_PEAK(binary_peak, Bits, OPAQUE_BITS, binary_step, 8.0 * sizeof(Bits))

/* Bytes a second, reading 64-byte aligned memory again and again. */
double read_rate(const Words *memory, int64_t bytes, int64_t passes)
{
    enum { WAYS = 4 };
    int64_t count = bytes / VECTOR_BYTES / WAYS * WAYS;
    double start = now();

    for (int64_t pass = 0; pass < passes; pass++) {
        for (int64_t i = 0; i < count; i += WAYS) {
            Words x = memory[i] ^ memory[i + 1] ^ memory[i + 2] ^ memory[i + 3];

            OPAQUE(x);
        }
    }
    return (double)(passes * count * VECTOR_BYTES) / (now() - start);
}
