// Stages that compute each lane apart from the others.
#ifndef NNC_LANEWISE_HPP
#define NNC_LANEWISE_HPP

#include "scalar.hpp"
#include "word.hpp"

namespace nnc
{

template <class Function, class Out, class... In> Out map_word(int row, const In &...in)
{
#pragma HLS inline
    Out word = {0};

    for (int lane = 0; lane < Out::lanes; lane++) {
#pragma HLS unroll
        word.set(lane, Function::at(row, lane, in.get(lane)...));
    }
    return word;
}

// Thresholds, sums of branches and all other elementwise work. The function's tables have Rows
// rows, and each serves Repeats words.
template <class Function, int Words, int Rows, int Repeats, class Out, class... In>
void map(hls::stream<Out> &out, hls::stream<In> &...in)
{
#pragma HLS inline
    int row = 0, repeat = 0;

    for (int trip = 0; trip < Words; trip++) {
#pragma HLS pipeline II = 1 style = flp
        out.write(map_word<Function, Out>(row, in.read()...));
        if (wraps(repeat, Repeats))
            wraps(row, Rows);
    }
}

// Pooling and other reductions: combines Terms blocks of Folds words into one block.
template <class T, T (*Combine)(T, T), int Words, int Terms, int Interval, class In, class Out,
          int Folds>
void reduce(hls::stream<In> &in, hls::stream<Out> &out, Out (&partial)[Folds])
{
#pragma HLS inline
    int fold = 0, term = 0;

    for (int trip = 0; trip < Words; trip++) {
#pragma HLS pipeline II = Interval style = flp
#pragma HLS dependence variable = partial inter RAW distance = Folds true
        const In word = in.read();
        Out result = partial[fold];

        for (int lane = 0; lane < Out::lanes; lane++) {
#pragma HLS unroll
            const T x = T(word.get(lane));

            result.set(lane, term ? Combine(T(result.get(lane)), x) : x);
        }
        partial[fold] = result;
        if (term == Terms - 1)
            out.write(result);
        if (wraps(fold, Folds))
            wraps(term, Terms);
    }
}

enum Ranking { ASCENDING, DESCENDING, NAN_THEN_ASCENDING };

template <Ranking Order, class T> bool precedes(T a, T b)
{
    if (a != a || b != b)
        return Order == ASCENDING ? a == a : b == b;
    return Order == DESCENDING ? a > b : a < b;
}

// Argmax and top-k: the positions of the first Out::lanes of each Terms elements, in a stable sort.
template <class T, Ranking Order, int Words, int Terms, class In, class Out>
void rank(hls::stream<In> &in, hls::stream<Out> &out)
{
#pragma HLS inline
    T best[Out::lanes] = {};
#pragma HLS array_partition variable = best complete
    Out positions = {0};
    int term = 0;

    for (int trip = 0; trip < Words; trip++) {
#pragma HLS pipeline II = 1 style = flp
        const T x = T(in.read().get(0));

        for (int place = Out::lanes - 1; place >= 0; place--) {
#pragma HLS unroll
            if (place > 0 && (place > term || precedes<Order>(x, best[place - 1]))) {
                best[place] = best[place - 1];
                positions.set(place, positions.get(place - 1));
            } else if (place == term || precedes<Order>(x, best[place])) {
                best[place] = x;
                positions.set(place, term);
            }
        }
        if (wraps(term, Terms))
            out.write(positions);
    }
}

} // namespace nnc

#endif
