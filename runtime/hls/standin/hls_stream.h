// The part of the vendor's hls_stream.h that nnc's stages use. What would hang in hardware ends the
// program here: reading an empty stream, or leaving words in one.
#ifndef NNC_STANDIN_HLS_STREAM_H
#define NNC_STANDIN_HLS_STREAM_H

#include <cstdio>
#include <cstdlib>
#include <deque>

namespace hls
{

#ifdef NNC_WATCH_STREAMS
void watch(const char *stream, bool is_write); // see sim/replay.cpp
#else
inline void watch(const char *, bool)
{
}
#endif

template <class T> class stream
{
    const char *name;
    std::deque<T> words;

    void fail(const char *fault) const
    {
        std::fprintf(stderr, "error: the stream %s %s\n", name, fault);
        std::abort();
    }

  public:
    explicit stream(const char *label) : name(label)
    {
    }

    stream(const stream &) = delete;

    ~stream()
    {
        if (!words.empty())
            fail("is left with unread words");
    }

    T read()
    {
        if (words.empty())
            fail("is read while empty");

        T word = words.front();

        words.pop_front();
        watch(name, false);
        return word;
    }

    void write(const T &word)
    {
        words.push_back(word);
        watch(name, true);
    }
};

} // namespace hls

#endif
