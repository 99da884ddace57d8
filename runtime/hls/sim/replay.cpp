// C simulation runs one stage after another through unbounded streams, so it cannot hang. This
// records each stage's reads and writes, and replays them at exit through FIFOs of the depths in
// sim/fifos.txt. Stages block and never poll, so their order of access does not depend on timing.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace
{

struct Fifo {
    std::string name, writer, reader;
    long depth, words;
};

struct Access {
    Fifo *fifo;
    bool is_write;
};

struct Stage {
    std::vector<Access> accesses;
    size_t done;

    // Returns whether it got any further.
    bool run()
    {
        const size_t before = done;

        for (; done < accesses.size(); done++) {
            const Access &next = accesses[done];

            if (next.fifo->words == (next.is_write ? next.fifo->depth : 0))
                break;
            next.fifo->words += next.is_write ? 1 : -1;
        }
        return done > before;
    }
};

struct Replay {
    std::map<std::string, Fifo> fifos;
    std::map<std::string, Stage> stages;

    Replay()
    {
        std::ifstream file("sim/fifos.txt");

        if (!file) {
            std::puts("sim/fifos.txt: error: cannot read it");
            std::exit(1);
        }
        for (Fifo f = {}; file >> f.name >> f.depth >> f.writer >> f.reader;)
            fifos[f.name] = f;
    }

    ~Replay()
    {
        bool is_stuck = false;

        for (bool has_moved = true; has_moved;) {
            has_moved = false;
            for (auto &stage : stages)
                has_moved |= stage.second.run();
        }
        for (const auto &stage : stages) {
            if (stage.second.done == stage.second.accesses.size())
                continue;

            const Access &next = stage.second.accesses[stage.second.done];

            std::printf("deadlock: %s waits for %s, which is %s\n", stage.first.c_str(),
                        next.fifo->name.c_str(), next.is_write ? "full" : "empty");
            is_stuck = true;
        }
        if (is_stuck) {
            std::fflush(stdout);
            std::_Exit(1);
        }
        std::printf("no deadlock in %zu bounded FIFOs\n", fifos.size());
    }
} replay;

} // namespace

namespace hls
{

void watch(const char *stream, bool is_write)
{
    const auto found = replay.fifos.find(stream);

    if (found != replay.fifos.end()) {
        Fifo &fifo = found->second;

        replay.stages[is_write ? fifo.writer : fifo.reader].accesses.push_back({&fifo, is_write});
    }
}

} // namespace hls
