// An address generator over a ring buffer: a line buffer for convolution and pooling, and the
// reshaping between the cores of a tensor train.
#ifndef NNC_WINDOW_HPP
#define NNC_WINDOW_HPP

#include "word.hpp"

namespace nnc
{

// Each turn moves `stride` words through the input, and `step` places along one padded axis.
struct Loop {
    int extent, stride, axis, step;
};

// On a padded axis, places outside [0, size) hold the fill.
struct Axis {
    int start, size;
};

template <int Loops, int Axes> struct Cursor {
    int address, turns[Loops], place[Axes];
    bool is_done;

    Cursor(int start, const Axis (&axes)[Axes]) : address(start), turns(), is_done(false)
    {
#pragma HLS inline
#pragma HLS array_partition variable = turns complete
#pragma HLS array_partition variable = place complete
        for (int a = 0; a < Axes; a++) {
#pragma HLS unroll
            place[a] = axes[a].start;
        }
    }

    bool is_inside(const Axis (&axes)[Axes]) const
    {
#pragma HLS inline
        bool inside = true;

        for (int a = 0; a < Axes; a++) {
#pragma HLS unroll
            inside &= place[a] >= 0 && place[a] < axes[a].size;
        }
        return inside;
    }

    void advance(const Loop (&loops)[Loops])
    {
#pragma HLS inline
        bool carry = true;

        for (int l = Loops - 1; l >= 0; l--) {
#pragma HLS unroll
            if (carry) {
                const int back = loops[l].extent - 1;

                carry = wraps(turns[l], loops[l].extent);
                address += carry ? -back * loops[l].stride : loops[l].stride;
                place[loops[l].axis] += carry ? -back * loops[l].step : loops[l].step;
            }
        }
        is_done = carry;
    }
};

// Writes the words that the loops address. It reads no word before it is needed, so the ring holds
// only the span between the newest word and the oldest that is still wanted.
template <int Trips, int Start, class In, class Out, int Depth, int Loops, int Axes>
void window(hls::stream<In> &in, hls::stream<Out> &out, In (&ring)[Depth],
            const Loop (&loops)[Loops], const Axis (&axes)[Axes], typename Out::Value fill)
{
#pragma HLS inline
    Cursor<Loops, Axes> cursor(Start, axes);
    int received = 0, head = 0;
    In newest = {0};
    Out border = {0}, word = {0};

    for (int lane = 0; lane < Out::lanes; lane++) {
#pragma HLS unroll
        border.set(lane, fill);
    }
    for (int trip = 0; trip < Trips; trip++) {
#pragma HLS pipeline II = 1 style = flp
        // A trip reads the word that it writes only through `newest`.
#pragma HLS dependence variable = ring intra false
        const bool inside = cursor.is_inside(axes);

        if (cursor.is_done || (inside && cursor.address >= received)) {
            ring[head] = newest = in.read();
            wraps(head, Depth);
            received++;
        }

        const int age = received - cursor.address;

        if (cursor.is_done || (inside && age <= 0))
            continue;
        if (inside)
            recode(age == 1 ? newest : ring[head - age + (head < age ? Depth : 0)], word);
        out.write(inside ? word : border);
        cursor.advance(loops);
    }
}

} // namespace nnc

#endif
