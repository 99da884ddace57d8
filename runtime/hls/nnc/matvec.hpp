// The folded matrix-vector unit. Each trip multiplies a tile of Out::lanes rows and In::lanes
// columns with one input word.
#ifndef NNC_MATVEC_HPP
#define NNC_MATVEC_HPP

#include "scalar.hpp"
#include "word.hpp"

namespace nnc
{

// Up to 64 bits of a row of weights, which is kept in 64-bit pieces to keep literals narrow.
template <int Pieces> uint64_t bits_at(const uint64_t (&row)[Pieces], int first, int count)
{
#pragma HLS inline
    const int piece = first / 64, shift = first % 64;
    const uint64_t rest = Pieces > 1 && shift + count > 64 ? row[piece + 1] << (64 - shift) : 0;

    return (row[piece] >> shift | rest) & low_bits(count);
}

// For operands of -1, 0 and 1: XNOR and population count. Each is Bipolar or Signed<2>. Signed
// weights are stored as two planes: whether each is positive, then whether it is nonzero.
template <class In, class Weight> struct SignDot {
    typedef uint64_t Sum;
    static const int lanes = In::lanes, pieces = (lanes + 63) / 64;
    static const int weight_bits = lanes * Weight::bits;

    uint64_t positive[pieces], nonzero[pieces];

    explicit SignDot(const In &word) : positive(), nonzero()
    {
#pragma HLS inline
#pragma HLS array_partition variable = positive complete
#pragma HLS array_partition variable = nonzero complete
        for (int lane = 0; lane < lanes; lane++) {
#pragma HLS unroll
            const int64_t x = word.get(lane);

            positive[lane / 64] |= uint64_t(x > 0) << lane % 64;
            nonzero[lane / 64] |= uint64_t(x != 0) << lane % 64;
        }
    }

    template <class Row> Sum with(const Row &row, int first) const
    {
#pragma HLS inline
        int sum = 0;

        for (int p = 0; p < pieces; p++) {
#pragma HLS unroll
            const int at = first + 64 * p, count = min(64, lanes - 64 * p);
            const uint64_t agree = ~(positive[p] ^ bits_at(row, at, count));
            uint64_t counted = nonzero[p];

            if (Weight::bits == 2)
                counted &= bits_at(row, at + lanes, count);
            sum += 2 * popcount(agree & counted) - popcount(counted);
        }
        return Sum(sum);
    }
};

// For any operands. A bipolar weight only inverts a sign.
template <class In, class Weight> struct ProductDot {
    typedef Wrapping<typename In::Value> Sum;
    static const int lanes = In::lanes, weight_bits = lanes * Weight::bits;

    Sum x[lanes];

    explicit ProductDot(const In &word)
    {
#pragma HLS inline
#pragma HLS array_partition variable = x complete
        for (int lane = 0; lane < lanes; lane++) {
#pragma HLS unroll
            x[lane] = Sum(word.get(lane));
        }
    }

    template <class Row> Sum with(const Row &row, int first) const
    {
#pragma HLS inline
        Sum sum = 0;

        for (int lane = 0; lane < lanes; lane++) {
#pragma HLS unroll
            const uint64_t w = bits_at(row, first + lane * Weight::bits, Weight::bits);
            const Sum term = std::is_same<Weight, Bipolar>::value
                                 ? (w ? x[lane] : -x[lane])
                                 : x[lane] * Sum(Weight::decode(w));

            sum = lane ? sum + term : term;
        }
        return sum;
    }
};

// A vector is Folds input words, and its product Passes output words. Successive vectors take the
// Groups matrices in turn. Sums are kept in the output's code, so they have no spare bit.
template <template <class, class> class Arithmetic, class Weight, int Vectors, int Groups,
          int Passes, int Folds, int Interval, class In, class Out, int Rows, int Pieces>
void matvec(hls::stream<In> &in, hls::stream<Out> &out, const uint64_t (&weights)[Rows][Pieces])
{
#pragma HLS inline
    typedef Arithmetic<In, Weight> Dot;
    typedef typename Dot::Sum Sum;
    const int tile_bits = Out::lanes * Dot::weight_bits;
    constexpr int tiles_per_row = largest_power_of_two(64 / tile_bits);
    In vector[Passes > 1 ? Folds : 1];
    Out sums = {0};
    int fold = 0, pass = 0, tile = 0;

    for (int trip = 0; trip < Vectors * Passes * Folds; trip++) {
#pragma HLS pipeline II = Interval style = flp
        const In word = pass == 0 ? in.read() : vector[Passes > 1 ? fold : 0];
        uint64_t row[Pieces];
#pragma HLS array_partition variable = row complete

        if (pass == 0 && Passes > 1)
            vector[fold] = word;
        for (int p = 0; p < Pieces; p++) {
#pragma HLS unroll
            row[p] = weights[tile / tiles_per_row][p] >> tile % tiles_per_row * tile_bits;
        }

        const Dot dot(word);

        for (int lane = 0; lane < Out::lanes; lane++) {
#pragma HLS unroll
            const Sum part = dot.with(row, lane * Dot::weight_bits);

            sums.set(lane, typename Out::Value(fold ? Sum(sums.get(lane)) + part : part));
        }
        wraps(tile, Groups * Passes * Folds);
        if (wraps(fold, Folds)) {
            out.write(sums);
            wraps(pass, Passes);
        }
    }
}

} // namespace nnc

#endif
